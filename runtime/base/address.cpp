#include "base/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace remand {
namespace {

bool is_in_any(const Address& address, std::initializer_list<std::string_view> ranges) {
  return std::any_of(ranges.begin(), ranges.end(), [&](auto text) {
    const auto range = Subnet::parse(text);
    return range && range->holds(address);
  });
}

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= 63 && label.front() != '-' && label.back() != '-' &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  Address address{.is_v6 = contains(text, ":")};
  if (address.is_v6 && text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.find('\0') != std::string_view::npos ||
      ::inet_pton(address.is_v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), address.bytes.data()) != 1) {
    return std::nullopt;
  }
  return address;
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> out{};
  return ::inet_ntop(is_v6 ? AF_INET6 : AF_INET, bytes.data(), out.data(), out.size());
}

// From IANA's registries of special-purpose addresses.
bool Address::is_public() const {
  if (!is_v6) {
    return !is_in_any(*this, {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
                              "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16",
                              "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"});
  }
  // On a network without IPv4, NAT64 gives every IPv4 host such an address.
  if (is_in_any(*this, {"64:ff9b::/96"}))
    return Address{false, {bytes[12], bytes[13], bytes[14], bytes[15]}}.is_public();
  return is_in_any(*this, {"2000::/3"}) && !is_in_any(*this, {"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"});
}

std::optional<Subnet> Subnet::parse(std::string_view text) {
  const auto slash = text.find('/');
  const auto start = Address::parse(text.substr(0, slash));
  if (!start) return std::nullopt;
  const auto prefix = slash == std::string_view::npos ? 8 * start->size() : parse_number(text.substr(slash + 1));
  if (!prefix || *prefix > 8 * start->size()) return std::nullopt;
  return Subnet{*start, static_cast<unsigned>(*prefix)};
}

std::string Subnet::text() const { return cat(start.text(), '/', prefix); }

bool Subnet::holds(const Address& address) const {
  const unsigned whole = prefix / 8;
  return address.is_v6 == start.is_v6 && std::memcmp(address.bytes.data(), start.bytes.data(), whole) == 0 &&
         (prefix % 8 == 0 || (address.bytes[whole] ^ start.bytes[whole]) >> (8 - prefix % 8) == 0);
}

std::string Endpoint::text() const { return join_port(address.text(), port); }

std::optional<std::string> parse_host_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  std::string name = lowercase(text);
  const auto labels = split(name, '.');
  const bool is_number =
      labels.back().find_first_not_of("0123456789") == std::string_view::npos || labels.back().starts_with("0x");
  if (name.size() > 253 || is_number || !std::all_of(labels.begin(), labels.end(), is_label)) return std::nullopt;
  return name;
}

std::optional<std::string> parse_host(std::string_view text) {
  const auto address = Address::parse(text);
  return address ? address->text() : parse_host_name(text);
}

std::optional<HostAndPort> split_port(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos || Address::parse(text)) return HostAndPort{std::string(text)};
  const auto host = text.substr(0, colon);
  const auto port = parse_number(text.substr(colon + 1));
  if (!port || *port == 0 || *port > UINT16_MAX || (contains(host, ":") && !host.starts_with('['))) return std::nullopt;
  return HostAndPort{std::string(host), static_cast<Port>(*port)};
}

std::string join_port(std::string_view host, Port port) {
  return contains(host, ":") ? cat('[', host, "]:", port) : cat(host, ':', port);
}

bool host_matches(std::string_view pattern, std::string_view host) {
  if (!pattern.starts_with('*')) return pattern == host;
  return host.ends_with(pattern.substr(1)) && !Address::parse(host);
}

}  // namespace remand
