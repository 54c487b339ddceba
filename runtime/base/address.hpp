// IP addresses, ranges and host names, each with one spelling. Nothing here asks the network.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace remand {

using Port = std::uint16_t;

struct Address {
  bool is_v6 = false;
  // In network order. IPv4 fills the first four.
  std::array<std::uint8_t, 16> bytes{};

  // Four decimal parts, or IPv6 with or without brackets. "127.1" and "0x7f.0.0.1" are refused.
  static std::optional<Address> parse(std::string_view text);
  static constexpr Address v4(std::uint32_t number) {
    const auto part = [&](int shift) { return static_cast<std::uint8_t>(number >> shift); };
    return {false, {part(24), part(16), part(8), part(0)}};
  }

  std::size_t size() const { return is_v6 ? 16 : 4; }
  std::string text() const;
  // False for loopback, private, link-local, multicast, reserved and v4-mapped addresses, and for the
  // IPv6 forms that tunnel to one of those.
  bool is_public() const;
  auto operator<=>(const Address&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

inline constexpr Address loopback_v4 = Address::v4(0x7f00'0001);
inline constexpr Address loopback_v6{true, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

struct Subnet {
  Address start;
  unsigned prefix = 0;

  // "10.2.0.0/16", or one address.
  static std::optional<Subnet> parse(std::string_view text);
  std::string text() const;
  bool holds(const Address& address) const;
};

struct Endpoint {
  Address address;
  Port port = 0;

  std::string text() const;
  auto operator<=>(const Endpoint&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

// An ASCII name, in lower case and without its final dot. Refuses what a resolver would read as a number.
std::optional<std::string> parse_host_name(std::string_view text);
// A name or an address.
std::optional<std::string> parse_host(std::string_view text);

struct HostAndPort {
  std::string host;
  std::optional<Port> port;
};
// Splits "name:443", "[::1]:443" or a host alone, and leaves the host as it is written.
std::optional<HostAndPort> split_port(std::string_view text);
// With brackets around an IPv6 address.
std::string join_port(std::string_view host, Port port);

// The pattern is a host, "*.suffix" for names at any depth below the suffix, or "*" for every name.
bool host_matches(std::string_view pattern, std::string_view host);

}  // namespace remand
