// The sandbox's network, as messages for the kernel that init only has to send.
#pragma once

#include <map>
#include <set>

#include "manifest/network.hpp"

namespace remand {

// The second address of the loopback. getaddrinfo(3) with AI_ADDRCONFIG does not count 127.0.0.1.
inline constexpr Address sandbox_address = Address::v4(0x7f00'0101);
// Where resolvers ask when there is no resolv.conf at all.
inline constexpr Endpoint sandbox_resolver{loopback_v4, 53};

inline constexpr std::string_view pem_bundle_path = "/run/remand/ca-bundle.pem";
inline constexpr std::string_view java_store_path = "/run/remand/cacerts";
inline constexpr std::string_view secrets_folder = "/run/secrets";

struct NetworkPlan {
  // For rtnetlink. They make every address local, so a packet for the outside goes nowhere and is
  // refused in a way that the gateway can see.
  std::string ipv4_routes;
  std::string ipv6_routes;
  // A listener on a stand-in address would keep a server inside from binding 0.0.0.0 at that port. So
  // the gateway listens at a port that the workload may not bind, and nftables sends connections there.
  std::map<Port, Port> redirects;
  std::string redirect_rules;
};

NetworkPlan plan_network(const NetworkGrants& grants);
// A listener that must stand for as long as its grant does, since no look-up comes before a connection to it.
struct Door {
  enum class Kind : std::uint8_t { address, host_port, published_port };

  Kind kind;
  // On the host for a published port, and otherwise inside.
  Endpoint place;
  Port leads_to;

  auto operator<=>(const Door&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

std::set<Door> doors_for(const NetworkGrants& grants);

// Whether a redirect applies to connections to this address. The sandbox's own loopback is left alone.
bool is_redirected(const Address& address);

}  // namespace remand
