#include "gateway/refusals.hpp"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>

namespace remand {
namespace {

constexpr std::size_t icmp_header_size = 8;
constexpr std::size_t ipv4_header_size = 20;
constexpr std::size_t ipv6_header_size = 40;

std::uint8_t byte_at(std::string_view packet, std::size_t at) { return at < packet.size() ? packet[at] : 0; }
Port port_at(std::string_view packet, std::size_t at) { return byte_at(packet, at) << 8 | byte_at(packet, at + 1); }

std::string_view after(std::string_view packet, std::size_t size) {
  return packet.substr(std::min(size, packet.size()));
}
std::string_view after_ipv4_header(std::string_view packet) { return after(packet, 4 * (byte_at(packet, 0) & 15)); }

// "Port unreachable" quotes the datagram that it is about.
std::optional<TurnedAway> parse_unreachable(std::string_view message, bool is_v6) {
  const std::string_view quoted = after(message, icmp_header_size);
  const std::string_view datagram = is_v6 ? after(quoted, ipv6_header_size) : after_ipv4_header(quoted);
  if (byte_at(message, 0) != (is_v6 ? ICMP6_DST_UNREACH : ICMP_DEST_UNREACH) || quoted.size() < ipv4_header_size ||
      datagram.size() < 4 || byte_at(quoted, is_v6 ? 6 : 9) != IPPROTO_UDP) {
    return std::nullopt;
  }
  TurnedAway found{{{.is_v6 = is_v6}, port_at(datagram, 2)}, false};
  Address& address = found.destination.address;
  quoted.copy(reinterpret_cast<char*>(address.bytes.data()), address.size(), is_v6 ? 24 : 16);
  return found;
}

}  // namespace

std::optional<TurnedAway> parse_refusal(std::string_view packet, const Address& sender, int protocol) {
  const std::string_view payload = sender.is_v6 ? packet : after_ipv4_header(packet);
  if (protocol != IPPROTO_TCP) return parse_unreachable(payload, sender.is_v6);
  if (port_at(payload, 0) == 0) return std::nullopt;
  return TurnedAway{{sender, port_at(payload, 0)}};
}

}  // namespace remand
