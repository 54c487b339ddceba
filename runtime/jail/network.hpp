// The sandbox's network namespace. It has a loopback and nothing else, so the only ways out are the
// sockets that init makes in it and hands to the gateway, which runs outside.
#pragma once

#include <optional>
#include <vector>

#include "base/fd.hpp"
#include "plan/network_plan.hpp"

namespace remand {

struct InsideNetwork {
  Fd resolver;
  // Raw sockets that get the kernel's answer to each connection or datagram that nothing received.
  std::vector<Fd> refusal_watchers;
  // False where the kernel has no nftables.
  bool has_redirects = false;
};

// For the supervisor. It is the slowest namespace to make, so this runs while init builds the root. Makes it within
// the user namespace, and sends it down the channel. Nothing, with errno set, on failure.
std::optional<InsideNetwork> make_network(const NetworkPlan& plan, FdView user_namespace, FdView channel);
// For init, while it has its capabilities. False, with errno set, on failure.
bool enter_network(FdView channel) noexcept;
// For init, when the channel is readable. False once nobody is left to ask.
bool serve_socket_request(FdView channel) noexcept;

// Both ask init for a TCP socket, and give an empty result with errno set on failure.
Fd socket_inside(FdView channel, int family);
// A port below 1024 needs CAP_NET_BIND_SERVICE over the sandbox, which every process of the user
// that created it has.
Fd listen_inside(FdView channel, Endpoint endpoint, const std::map<Port, Port>& redirects);
// Throws when its port is taken. Empty for a port's second door where IPv6 is off.
Fd open_door(FdView channel, const Door& door, const std::map<Port, Port>& redirects);

}  // namespace remand
