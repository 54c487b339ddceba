// The denials of one sandbox, for the log, the result and stderr. However many there are, they take
// bounded room in each.
#pragma once

#include <map>

#include "audit/log.hpp"
#include "manifest/denial.hpp"

namespace remand {

class Denials {
 public:
  // A moment, so that one command of several can be told only its own denials. Empty is the start.
  using Mark = std::vector<std::uint64_t>;

  explicit Denials(AuditLog& audit) : audit_(audit) {}

  void add(const Denial& denial);
  // Logs how many were left out of the log, if any.
  void close();

  Mark mark() const;
  // The result's `denials`: each once, with its `count`.
  Json list(const Mark& since = {}) const;
  Strings describe_all(const Mark& since = {}) const;

 private:
  struct Counted {
    Denial denial;
    std::uint64_t count = 0;
  };

  std::vector<Counted> after(const Mark& mark) const;

  AuditLog& audit_;
  std::vector<Counted> distinct_;
  std::map<std::string, std::size_t> places_;
  // Those that found no room in `distinct_`.
  std::uint64_t unlisted_ = 0;
  std::uint64_t unlogged_ = 0;
};

}  // namespace remand
