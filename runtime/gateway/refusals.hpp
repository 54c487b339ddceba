// Reads the packets with which the sandbox's kernel turns a connection or a datagram away. Pure.
#pragma once

#include "base/address.hpp"

namespace remand {

struct TurnedAway {
  Endpoint destination;
  bool is_tcp = true;
};

// Of a packet from a raw socket of the protocol, which came from `sender`.
std::optional<TurnedAway> parse_refusal(std::string_view packet, const Address& sender, int protocol);

}  // namespace remand
