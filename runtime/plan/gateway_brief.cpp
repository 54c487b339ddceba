#include "plan/gateway_brief.hpp"

#include "base/units.hpp"
#include "manifest/network_keys.hpp"

namespace remand {
namespace {

template <class Number>
Number number_of(const Json& json) {
  return static_cast<Number>(json.integer());
}

std::optional<std::uint64_t> limit_of(const Json& json) {
  return json.is(Json::Kind::null) ? std::nullopt : std::optional(number_of<std::uint64_t>(json));
}

Json to_json(const std::optional<Proxy>& proxy) {
  if (!proxy) return {};
  return Json::object(
      {{"host", proxy->place.host}, {"port", proxy->place.port}, {"authorization", proxy->authorization}});
}

std::optional<Proxy> proxy_of(const Json& json) {
  if (json.is(Json::Kind::null)) return std::nullopt;
  return Proxy{{json["host"].text(), number_of<Port>(json["port"])}, json["authorization"].text()};
}

}  // namespace

std::vector<int> GatewayBrief::descriptors() const {
  std::vector<int> all = refusal_watchers;
  all.insert(all.end(), {resolver, socket_source, pem_bundle, java_store});
  for (const auto& listener : listeners) all.push_back(listener.descriptor);
  std::erase_if(all, [](int number) { return number < 0; });
  return all;
}

Json to_json(const GatewayBrief& brief) {
  Json roots = Json::array();
  for (const auto& rule : brief.grants.egress) roots.push(rule.ca_text);
  Json watchers = Json::array();
  for (const int watcher : brief.refusal_watchers) watchers.push(watcher);
  Json listeners = Json::array();
  for (const auto& [kind, descriptor, destination] : brief.listeners) {
    listeners.push(Json::object({{"kind", static_cast<int>(kind)},
                                 {"descriptor", descriptor},
                                 {"address", destination.address.text()},
                                 {"port", destination.port}}));
  }
  Json redirects = Json::array();
  for (const auto& [from, to] : brief.redirects) redirects.push(Json::object({{"from", from}, {"to", to}}));
  return Json::object({{"grants", to_json(brief.grants)},
                       {"roots", roots},
                       {"upload", brief.limits.upload_bytes},
                       {"download", brief.limits.download_bytes},
                       {"connections", brief.limits.connections},
                       {"tunnel_proxy", to_json(brief.proxies.tunnel)},
                       {"plain_proxy", to_json(brief.proxies.plain)},
                       {"proxy_exceptions", brief.proxies.exceptions},
                       {"roots_file", brief.roots_file},
                       {"roots_folder", brief.roots_folder},
                       {"user", brief.user.user},
                       {"group", brief.user.group},
                       {"resolver", brief.resolver},
                       {"socket_source", brief.socket_source},
                       {"refusal_watchers", watchers},
                       {"listeners", listeners},
                       {"redirects", redirects},
                       {"pem_bundle", brief.pem_bundle},
                       {"java_store", brief.java_store}});
}

GatewayBrief GatewayBrief::from_json(const Json& json) {
  GatewayBrief brief{
      .limits = {limit_of(json["upload"]), limit_of(json["download"]), number_of<std::uint64_t>(json["connections"])},
      .proxies = {proxy_of(json["tunnel_proxy"]), proxy_of(json["plain_proxy"]), json["proxy_exceptions"].text()},
      .roots_file = json["roots_file"].text(),
      .roots_folder = json["roots_folder"].text(),
      .user = {number_of<uid_t>(json["user"]), number_of<gid_t>(json["group"])},
      .resolver = number_of<int>(json["resolver"]),
      .socket_source = number_of<int>(json["socket_source"]),
      .pem_bundle = number_of<int>(json["pem_bundle"]),
      .java_store = number_of<int>(json["java_store"])};
  read_network(Field(json["grants"], "the gateway's brief"), {}, brief.grants);
  for (std::size_t at = 0; at < brief.grants.egress.size(); ++at)
    brief.grants.egress[at].ca_text = json["roots"].items().at(at).text();
  for (const auto& watcher : json["refusal_watchers"].items())
    brief.refusal_watchers.push_back(number_of<int>(watcher));
  for (const auto& listener : json["listeners"].items()) {
    const Address address = Address::parse(listener["address"].text()).value();
    brief.listeners.push_back({number_of<StandingListener::Kind>(listener["kind"]),
                               number_of<int>(listener["descriptor"]),
                               {address, number_of<Port>(listener["port"])}});
  }
  for (const auto& redirect : json["redirects"].items())
    brief.redirects[number_of<Port>(redirect["from"])] = number_of<Port>(redirect["to"]);
  return brief;
}

std::uint64_t boot_clock_ms() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return to_nanoseconds(now) / 1'000'000;
}

}  // namespace remand
