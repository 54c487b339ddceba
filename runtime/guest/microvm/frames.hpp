// What the two relays of a microVM say to each other over its one serial port. To the host's relay, all of it is
// hostile.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/address.hpp"
#include "base/error.hpp"
#include "jail/protocol.hpp"

namespace remand {

// Beyond these three, the host numbers its channels evenly and the guest oddly.
using ChannelId = std::uint64_t;
inline constexpr ChannelId commands_channel = 0;
inline constexpr ChannelId questions_channel = 1;
inline constexpr ChannelId execs_channel = 2;
inline constexpr ChannelId first_host_channel = 4;
inline constexpr ChannelId first_guest_channel = 5;

enum class FrameKind : std::uint8_t {
  // The tunnel's own.
  data,
  credit,  // how many more bytes have reached the channel's descriptor
  end,     // no more data will come
  closed,  // no more data is wanted
  reset,   // both, and a TCP peer is told so
  // From the host.
  clock,      // the time in nanoseconds. The guest sends it back, which shows that it lives
  seed,       // random bytes
  order,      // a message for the guest's init. With `prepare`, the channel is the job's
  words,      // a piece of the next launch's words
  launch,     // LaunchFrame, on the job's channel
  connected,  // errno, or zero
  incoming,   // the port at which the gateway wants a server of the guest's
  // From the guest.
  connect,    // SocketFrame
  listening,  // a port
  unlistening,
  // From either.
  datagram,  // SocketFrame, then the payload
};

inline constexpr std::size_t largest_frame = std::size_t{160} * 1024;

struct FrameHeader {
  ChannelId channel = 0;
  std::uint32_t size = 0;
  FrameKind kind = FrameKind::data;
  std::array<std::uint8_t, 3> padding{};
};

struct Frame {
  FrameKind kind;
  ChannelId channel;
  std::string_view bytes;

  template <class Record>
  Record as() const {
    Record record{};
    if (bytes.size() < sizeof record) fail(code::system, "the microVM sent a frame that is too short");
    std::memcpy(&record, bytes.data(), sizeof record);
    return record;
  }
};

std::string_view raw_bytes(const auto& record) { return {reinterpret_cast<const char*>(&record), sizeof record}; }

struct LaunchFrame {
  Message message;
  // Streams that are one file on the host share a channel, so their order is kept.
  std::array<ChannelId, 3> streams{};
  std::array<bool, 3> is_terminal{};
  bool lends_input = false;
};

// Any bytes are a valid one.
struct SocketFrame {
  std::array<std::uint8_t, 16> address{};
  std::uint16_t is_v6 = 0;
  Port port = 0;
  Port client_port = 0;

  static SocketFrame of(const Endpoint& to, Port client_port) {
    return {to.address.bytes, static_cast<std::uint16_t>(to.address.is_v6), to.port, client_port};
  }
  Endpoint destination() const { return {{is_v6 != 0, address}, port}; }
};

}  // namespace remand
