#include "gateway/dial.hpp"

#include <algorithm>

#include "gateway/trouble.hpp"

namespace remand {
namespace {

using Addresses = std::vector<Address>;

constexpr std::uint64_t dial_patience_ms = 30'000;
// An address that swallows packets, as IPv6 often does, must not hold up the next for long.
constexpr std::uint64_t patience_with_alternatives_ms = 2'000;

// As curl reads NO_PROXY: a name stands for its subdomains too.
bool is_excepted(std::string list, const Route& route) {
  std::replace(list.begin(), list.end(), ',', ' ');
  const auto address = Address::parse(route.host());
  const auto items = words(list);
  return std::any_of(items.begin(), items.end(), [&](std::string_view item) {
    if (const auto range = Subnet::parse(item)) return address && range->holds(*address);
    const auto parts = split_port(item.substr(std::min(item.find_first_not_of("*."), item.size())));
    const auto name = parts ? parse_host(parts->host) : std::nullopt;
    return item == "*" || (name && parts->port.value_or(route.port()) == route.port() &&
                           (*name == route.host() || host_matches(cat("*.", *name), route.host())));
  });
}

Task<Addresses> addresses_of(const Outside& outside, std::string host) {
  if (const auto address = Address::parse(host)) co_return Addresses(1, *address);
  co_return co_await outside.resolve(host);
}

Addresses admitted(Addresses found, const Route& route) {
  if (found.empty()) throw Failure("the name has no address");
  const std::string first = found.front().text();
  std::erase_if(found, [&](const Address& address) { return !route.admits(address); });
  if (!found.empty()) return found;
  throw Refusal({"connect", route.text(), cat("the name resolves to ", first, ", which is not a public address"),
                 route.grant_within_rules(Json::object({{"addresses", Strings{first}}}))});
}

// The proxy resolves the name itself, and may be the only one who can. But a name of the workload's
// choosing that is known here to be private must not get through that way.
Task<> check_for_proxy(const Outside& outside, const Route& route) {
  try {
    admitted(co_await outside.resolve(route.host()), route);
  } catch (const Failure&) {
    co_return;
  }
}

}  // namespace

const Proxy* choose_proxy(const Proxies& proxies, const Route& route, bool is_plain_http) {
  const auto address = Address::parse(route.host());
  const bool is_nearby = route.pinned_place() || route.lists_addresses() || (address && !address->is_public());
  const auto& proxy = is_plain_http && proxies.plain ? proxies.plain : proxies.tunnel;
  return proxy && !is_nearby && !is_excepted(proxies.exceptions, route) ? &*proxy : nullptr;
}

Task<std::vector<Endpoint>> find_endpoints(const Outside& outside, const Route& route, const Proxy* proxy) {
  if (proxy != nullptr && route.is_by_wildcard()) co_await check_for_proxy(outside, route);
  std::optional<HostAndPort> chosen = route.pinned_place();
  if (proxy != nullptr) chosen = proxy->place;
  const std::string host = chosen ? chosen->host : route.host();
  const Port port = chosen ? chosen->port.value_or(route.port()) : route.port();

  Addresses found = co_await addresses_of(outside, host);
  // What the caller wrote needs no check. What a name server says does.
  if (!chosen && !route.is_address()) found = admitted(std::move(found), route);
  std::vector<Endpoint> endpoints;
  for (const Address& address : found) endpoints.push_back({address, port});
  // The other family gets the second try.
  const auto other = std::find_if(endpoints.begin(), endpoints.end(),
                                  [&](const Endpoint& any) { return any.address.is_v6 != found.front().is_v6; });
  if (other != endpoints.end()) std::rotate(endpoints.begin() + 1, other, other + 1);
  co_return endpoints;
}

Task<Fd> connect_to_any(const Outside& outside, std::vector<Endpoint> endpoints) {
  for (std::size_t at = 0; at + 1 < endpoints.size(); ++at) {
    try {
      co_return co_await outside.connect(endpoints[at], patience_with_alternatives_ms);
    } catch (const Failure&) {
      continue;
    }
  }
  if (endpoints.empty()) throw Failure("the name has no address");
  co_return co_await outside.connect(endpoints.back(), dial_patience_ms);
}

}  // namespace remand
