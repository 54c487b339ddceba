// The byte budgets.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "gateway/trouble.hpp"

namespace remand {

// Of one direction, for all connections together.
class ByteBudget {
 public:
  ByteBudget(std::optional<std::uint64_t> limit, std::function<void(std::uint64_t)> on_overrun)
      : limit_(limit.value_or(UINT64_MAX)), on_overrun_(std::move(on_overrun)) {}

  // Throws unless that many more bytes may pass. Once it has thrown, none may.
  void require(std::size_t bytes) {
    if (!is_spent_ && bytes <= limit_ - used_) return;
    if (!std::exchange(is_spent_, true)) on_overrun_(used_ + bytes);
    throw Broken();
  }
  void add(std::size_t bytes) { used_ += bytes; }
  std::uint64_t used() const { return used_; }

 private:
  std::uint64_t limit_;
  std::function<void(std::uint64_t)> on_overrun_;
  std::uint64_t used_ = 0;
  bool is_spent_ = false;
};

// Of one direction of one connection.
struct Meter {
  ByteBudget& budget;
  std::uint64_t passed = 0;

  void add(std::size_t bytes) {
    budget.add(bytes);
    passed += bytes;
  }
  void charge(std::size_t bytes) {
    budget.require(bytes);
    add(bytes);
  }
};

}  // namespace remand
