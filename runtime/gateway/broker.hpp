// Puts secrets into requests, in the place of their placeholders. Pure.
#pragma once

#include "gateway/http.hpp"
#include "gateway/route.hpp"

namespace remand {

struct Brokered {
  std::vector<const Secret*> used;
  // For each placeholder that was on its way elsewhere, or in the clear. It goes on as it is, which
  // is all that could happen to it in a connection that the gateway does not read.
  std::vector<Denial> withheld;
};

class Broker {
 public:
  explicit Broker(const std::vector<Secret>& secrets) : secrets_(secrets) {}

  // Gives a placeholder its value, or a new one.
  void provide(std::string_view name, std::string placeholder, std::string value,
               std::optional<std::uint64_t> expires_ms);
  void withdraw_all() { is_withdrawn_ = true; }

  // Throws a Refusal for a secret of this host that may not be used now, or for this request.
  Brokered fill(HttpHead& head, const Route& route, const Request& request, bool is_over_tls,
                std::uint64_t now_ms) const;
  // Also of values that have been renewed, which a host may yet send back.
  const Disguises& disguises() const { return disguises_; }

 private:
  struct Lease {
    const Secret* secret;
    std::string placeholder;
    std::string value;
    std::optional<std::uint64_t> expires_ms;
  };

  void check_use(const Lease& lease, const Route& route, const Request& request, std::uint64_t now_ms) const;

  const std::vector<Secret>& secrets_;
  std::vector<Lease> leases_;
  Disguises disguises_;
  bool is_withdrawn_ = false;
};

}  // namespace remand
