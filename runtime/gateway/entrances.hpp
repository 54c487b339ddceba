// The sockets at which the workload meets the gateway: the resolver, the listeners, and the watchers
// that see what it tried elsewhere.
#pragma once

#include "gateway/connection.hpp"
#include "gateway/dns.hpp"
#include "gateway/refusals.hpp"

namespace remand {

class Entrances {
 public:
  // Starts to serve all of the brief's sockets.
  explicit Entrances(Services& services);

  // Whether a query or a refusal has yet to be read.
  bool has_backlog() const;

 private:
  using Session = std::function<Task<>(Connection&)>;
  struct StandIn {
    Address address;
    std::vector<std::shared_ptr<Socket>> listeners;
    std::uint64_t last_asked = 0;
  };

  Task<> accept_all(std::shared_ptr<Socket> listener, Route route, Session session);
  Task<> serve(Fd accepted, Route route, Session session);
  Task<> answer_queries();
  Task<std::string> answer(DnsQuery query);
  std::optional<Address> stand_in_for(const std::string& name, const std::vector<Port>& ports);
  void forget_oldest_name();
  Task<> watch(Fd watcher);
  Task<> explain(TurnedAway attempt);

  Services& services_;
  const GatewayBrief& brief_;
  std::map<std::string, StandIn> stand_ins_;
  std::uint32_t addresses_given_ = 0;
  std::uint64_t queries_ = 0;
  std::size_t listeners_ = 0;
};

}  // namespace remand
