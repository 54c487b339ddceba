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

Json to_json(const Lease& lease) {
  const Secret& secret = lease.secret;
  return Json::object({{"name", secret.name},
                       {"hosts", secret.hosts},
                       {"methods", secret.scope.methods},
                       {"paths", secret.scope.paths},
                       {"ttl_ms", secret.ttl_ms},
                       {"renews", secret.renews},
                       {"identity", secret.identity},
                       {"placeholder", lease.placeholder},
                       {"expires_ms", lease.expires_ms},
                       {"ending", lease.ending}})
      .set_bytes("value", lease.value);
}

Lease lease_of(const Json& json) {
  const auto list = [&](std::string_view key) {
    return json[key].is(Json::Kind::null) ? std::nullopt : std::optional(json[key].texts());
  };
  const Secret secret{.name = json["name"].text(),
                      .hosts = json["hosts"].texts(),
                      .scope = {list("methods"), list("paths")},
                      .ttl_ms = limit_of(json["ttl_ms"]),
                      .renews = json["renews"].boolean(),
                      .identity = json["identity"].text()};
  return {secret, json["placeholder"].text(), json.bytes("value"), limit_of(json["expires_ms"]), json["ending"].text()};
}

}  // namespace

std::vector<int> GatewayBrief::descriptors() const {
  std::vector<int> all = refusal_watchers;
  all.insert(all.end(), {resolver, socket_source, pem_bundle, java_store});
  for (const auto& listener : listeners) all.push_back(listener.second);
  std::erase_if(all, [](int number) { return number < 0; });
  return all;
}

Json to_json(const GatewayBrief& brief) {
  Json watchers = Json::array();
  for (const int watcher : brief.refusal_watchers) watchers.push(watcher);
  Json listeners = Json::array();
  for (const auto& [door, descriptor] : brief.listeners) {
    listeners.push(Json::object({{"kind", static_cast<int>(door.kind)},
                                 {"descriptor", descriptor},
                                 {"address", door.place.address.text()},
                                 {"port", door.place.port},
                                 {"leads_to", door.leads_to}}));
  }
  Json redirects = Json::array();
  for (const auto& [from, to] : brief.redirects) redirects.push(Json::object({{"from", from}, {"to", to}}));
  return Json::object({{"added_roots", brief.added_roots},
                       {"has_authority", brief.has_authority},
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
      .added_roots = json["added_roots"].text(),
      .has_authority = json["has_authority"].boolean(),
      .user = {number_of<uid_t>(json["user"]), number_of<gid_t>(json["group"])},
      .resolver = number_of<int>(json["resolver"]),
      .socket_source = number_of<int>(json["socket_source"]),
      .pem_bundle = number_of<int>(json["pem_bundle"]),
      .java_store = number_of<int>(json["java_store"])};
  for (const auto& watcher : json["refusal_watchers"].items())
    brief.refusal_watchers.push_back(number_of<int>(watcher));
  for (const auto& listener : json["listeners"].items()) {
    const Address address = Address::parse(listener["address"].text()).value();
    const Door door{number_of<Door::Kind>(listener["kind"]),
                    {address, number_of<Port>(listener["port"])},
                    number_of<Port>(listener["leads_to"])};
    brief.listeners[door] = number_of<int>(listener["descriptor"]);
  }
  for (const auto& redirect : json["redirects"].items())
    brief.redirects[number_of<Port>(redirect["from"])] = number_of<Port>(redirect["to"]);
  return brief;
}

// Each entry is a manifest of its own, since together they may exceed the limit on a manifest's lists.
Json to_json(const GatewayTerms& terms) {
  const NetworkGrants& grants = terms.grants;
  Json entries = Json::array();
  for (const auto& rule : grants.egress)
    entries.push(to_json(NetworkGrants{.egress = {rule}}).set("roots", rule.ca_text));
  for (const auto& pair : grants.published_ports) entries.push(to_json(NetworkGrants{.published_ports = {pair}}));
  for (const auto& pair : grants.host_ports) entries.push(to_json(NetworkGrants{.host_ports = {pair}}));
  Json leases = Json::array();
  for (const auto& lease : terms.leases) leases.push(to_json(lease));
  return Json::object(
      {{"entries", entries}, {"watched", grants.watched_hosts}, {"leases", leases}, {"asks", terms.asks}});
}

GatewayTerms GatewayTerms::from_json(const Json& json) {
  GatewayTerms terms{.grants = {.watched_hosts = json["watched"].texts()}, .asks = json["asks"].boolean()};
  for (const auto& entry : json["entries"].items()) {
    read_network(Field(entry, "the gateway's terms"), {}, terms.grants);
    if (const Json* roots = entry.find("roots")) terms.grants.egress.back().ca_text = roots->text();
  }
  for (const auto& lease : json["leases"].items())
    terms.grants.secrets.push_back(terms.leases.emplace_back(lease_of(lease)).secret);
  return terms;
}

std::uint64_t boot_clock_ms() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return to_nanoseconds(now) / 1'000'000;
}

}  // namespace remand
