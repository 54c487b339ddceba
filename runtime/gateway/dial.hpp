// From a route to a connected socket: the name is resolved once, each address is checked, and that
// address is dialled. All that touches the network is passed in.
#pragma once

#include "base/fd.hpp"
#include "gateway/route.hpp"
#include "gateway/task.hpp"
#include "plan/gateway_brief.hpp"

namespace remand {

// Each throws a Failure.
struct Outside {
  std::function<Task<std::vector<Address>>(std::string name)> resolve;
  std::function<Task<Fd>(Endpoint endpoint, std::uint64_t patience_ms)> connect;
};

// Null for a direct connection. The plain proxy takes whole requests, and any other a CONNECT.
const Proxy* choose_proxy(const Proxies& proxies, const Route& route, bool is_plain_http);

// Where to connect for the route: to its host, or to the proxy. Throws a Refusal or a Failure.
Task<std::vector<Endpoint>> find_endpoints(const Outside& outside, const Route& route, const Proxy* proxy);
Task<Fd> connect_to_any(const Outside& outside, std::vector<Endpoint> endpoints);

}  // namespace remand
