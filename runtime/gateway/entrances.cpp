#include "gateway/entrances.hpp"

#include <algorithm>
#include <cstring>

#include "base/sockets.hpp"
#include "gateway/sessions.hpp"
#include "jail/network.hpp"
#include "plan/plan.hpp"

namespace remand {
namespace {

// Under a wildcard the workload can ask for any number of names.
constexpr std::size_t most_listeners = 4096;
constexpr std::uint32_t first_stand_in = 0x7f80'0001;
constexpr std::uint32_t stand_in_count = 0x007f'fffe;
constexpr std::uint64_t shortage_pause_ms = 50;

using Packet = std::array<char, 1500>;

Task<std::string_view> receive(Socket& socket, Packet& buffer, SocketAddress& sender) {
  co_await take_turns();
  for (;;) {
    sender = {};
    const ssize_t got = ::recvfrom(socket.number(), buffer.data(), buffer.size(), 0, sender.get(), &sender.size);
    if (got >= 0) co_return std::string_view(buffer.data(), got);
    co_await socket.readable();
  }
}

Denial denial_of_name(const DnsQuery& query, const std::optional<std::string>& name) {
  if (!name) return {"resolve", query.name, "it is not a host name"};
  return {"resolve", *name, "no egress entry grants this name", egress_grant(*name)};
}

Denial denial_of_port(const std::string& host, Port port, std::string reason) {
  return {"connect", join_port(host, port), std::move(reason),
          egress_grant(Json::object({{"host", host}, {"ports", Json::array().push(port)}}))};
}

}  // namespace

Entrances::Entrances(Services& services) : services_(services), brief_(services.brief) {
  for (const auto& [kind, descriptor, destination] : brief_.listeners) {
    Session session = serve_egress;
    if (kind != StandingListener::Kind::address) {
      session = [is_inbound = kind == StandingListener::Kind::published_port](Connection& connection) {
        return serve_port(connection, is_inbound);
      };
    }
    const std::string host = kind == StandingListener::Kind::address ? destination.address.text() : "localhost";
    spawn(accept_all(std::make_shared<Socket>(Fd(descriptor)), Route(brief_.grants, host, destination.port), session));
  }
  spawn(answer_queries());
  for (const int watcher : brief_.refusal_watchers) spawn(watch(Fd(watcher)));
}

bool Entrances::has_backlog() const {
  const auto has_input = [](int descriptor) { return is_readable(FdView(descriptor)); };
  return has_input(brief_.resolver) ||
         std::any_of(brief_.refusal_watchers.begin(), brief_.refusal_watchers.end(), has_input);
}

Task<> Entrances::accept_all(std::shared_ptr<Socket> listener, Route route, Session session) {
  try {
    for (;;) {
      // Those over the limit are still open while their denial is logged.
      const bool is_crowded = services_.open.size() > brief_.limits.connections + 64;
      Fd accepted(is_crowded ? -1 : ::accept4(listener->number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (accepted) {
        spawn(serve(std::move(accepted), route, session));
      } else if (!is_crowded && errno == EAGAIN) {
        co_await listener->readable();
      } else {
        co_await sleep_for(shortage_pause_ms);
      }
    }
  } catch (const Broken&) {
    co_return;
  }
}

Task<> Entrances::serve(Fd accepted, Route route, Session session) {
  Connection connection(services_, std::move(accepted), std::move(route));
  co_await connection.run(session(connection));
}

Task<> Entrances::answer_queries() {
  Socket resolver{Fd(brief_.resolver)};
  Packet buffer;
  for (SocketAddress asker;;) {
    auto query = parse_dns_query(co_await receive(resolver, buffer, asker));
    if (!query) continue;
    const std::string reply = co_await answer(std::move(*query));
    ::sendto(resolver.number(), reply.data(), reply.size(), 0, asker.get(), asker.size);
  }
}

// No query goes any further than this, whatever its name or type.
Task<std::string> Entrances::answer(DnsQuery query) {
  const auto name = parse_host_name(query.name);
  // Servers look their clients' addresses up unasked, and no grant would give those a name.
  const bool is_local = name && (name->ends_with(".arpa") || *name == "localhost" || *name == sandbox_host_name);
  const std::vector<Port> ports = name && !is_local ? granted_ports(brief_.grants, *name) : std::vector<Port>();
  if (ports.empty() && !is_local) {
    const Denial denial = denial_of_name(query, name);
    co_await services_.supervisor.deny(denial);
    co_return dns_reply(query, DnsStatus::no_such_name);
  }
  std::optional<Address> address;
  if (query.wants_ipv4() && !is_local) address = stand_in_for(name.value(), ports);
  Json record = Json::object().set("name", name).set("query", query.type_name());
  if (address) record.set("answer", address->text());
  co_await services_.supervisor.announce("resolve", std::move(record));
  if (is_local) co_return dns_reply(query, DnsStatus::no_such_name);
  co_return dns_reply(query, query.wants_ipv4() && !address ? DnsStatus::failed : DnsStatus::found, address);
}

// The listeners stand before the answer goes out. Only granted ports have one, so that any other
// connection is refused by the kernel itself.
std::optional<Address> Entrances::stand_in_for(const std::string& name, const std::vector<Port>& ports) {
  if (!stand_ins_.contains(name)) {
    while (!stand_ins_.empty() && listeners_ + ports.size() > most_listeners) forget_oldest_name();
    StandIn fresh{Address::v4(first_stand_in + addresses_given_++ % stand_in_count)};
    for (const Port port : ports) {
      Fd listener = listen_inside(FdView(brief_.socket_source), {fresh.address, port}, brief_.redirects);
      if (!listener) {
        const std::string cause = errno == EADDRINUSE ? "a server inside has that port on every address, and this "
                                                        "kernel has no nftables to redirect with. Bind it to 127.0.0.1"
                                                      : std::strerror(errno);
        if (errno != EPIPE)
          services_.supervisor.tell("failure",
                                    Json::object({{"message", cat("cannot serve ", name, ':', port, ": ", cause)}}));
        continue;
      }
      fresh.listeners.push_back(std::make_shared<Socket>(std::move(listener)));
      spawn(accept_all(fresh.listeners.back(), Route(brief_.grants, name, port), serve_egress));
    }
    if (fresh.listeners.empty()) return std::nullopt;
    listeners_ += fresh.listeners.size();
    stand_ins_[name] = std::move(fresh);
  }
  StandIn& stand_in = stand_ins_[name];
  stand_in.last_asked = ++queries_;
  return stand_in.address;
}

void Entrances::forget_oldest_name() {
  const auto oldest = std::min_element(stand_ins_.begin(), stand_ins_.end(), [](const auto& a, const auto& b) {
    return a.second.last_asked < b.second.last_asked;
  });
  for (const auto& listener : oldest->second.listeners) listener->abort();
  listeners_ -= oldest->second.listeners.size();
  stand_ins_.erase(oldest);
}

Task<> Entrances::watch(Fd watcher) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  ::getsockopt(watcher.number(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  Socket socket(std::move(watcher));
  Packet buffer;
  for (SocketAddress sender;;) {
    const std::string_view packet = co_await receive(socket, buffer, sender);
    if (const auto attempt = parse_refusal(packet, sender.endpoint().address, protocol)) co_await explain(*attempt);
  }
}

Task<> Entrances::explain(TurnedAway attempt) {
  const auto& [address, port] = attempt.destination;
  if (address == loopback_v4 || address == loopback_v6 || address == sandbox_address) {
    if (attempt.is_tcp) co_await services_.supervisor.ask("refused", Json::object().set("port", port));
    co_return;
  }
  const auto named = std::find_if(stand_ins_.begin(), stand_ins_.end(), [&](const auto& entry) {
    return entry.second.address == attempt.destination.address;
  });
  const std::string host = named != stand_ins_.end() ? named->first : address.text();
  Denial denial = denial_of_port(host, port, "no egress entry grants this port");
  if (!attempt.is_tcp) {
    denial.reason = "only TCP can leave the sandbox, and this was UDP";
    denial.grant = Json::object();
  } else if (named == stand_ins_.end() && stand_in_addresses.holds(address)) {
    denial.reason = "the address stands in for no name. Look the name up again";
    denial.grant = Json::object();
  } else if (named == stand_ins_.end()) {
    denial.reason = "no egress entry grants this address and port. A granted name does not grant its addresses";
  }
  co_await services_.supervisor.deny(denial);
}

}  // namespace remand
