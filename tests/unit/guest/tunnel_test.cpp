#include "guest/microvm/tunnel.hpp"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/system/process.hpp"
#include "base/system/sockets.hpp"
#include "catch.hpp"
#include "guest/guest.hpp"

using namespace remand;

namespace {

// A tunnel whose other side the test plays, with one channel that nobody reads.
struct PlayedTunnel {
  PlayedTunnel() { tunnel.open(6, std::move(stalled.write_end), {.reads = false}); }

  void play(FrameKind kind, std::string_view bytes, std::size_t claimed_size) {
    write_all(line, cat(raw_bytes(FrameHeader{6, static_cast<std::uint32_t>(claimed_size), kind}), bytes), "a frame");
    tunnel.wait({}, 0);
  }

  Fd line;
  Pipe stalled = make_pipe();
  Tunnel tunnel{make_packet_pair(line), [](const Frame&) {}};
};

// Its peer has sent a word and then reset it. This moves the process into a network of its own.
Fd reset_connection() {
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) fail_errno("cannot make a network");
  Fd client(::socket(AF_INET, SOCK_STREAM, 0));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 2);
  loopback.ifr_flags = IFF_UP;
  ::ioctl(client.number(), SIOCSIFFLAGS, &loopback);
  const Fd listener = listen_at(make_socket(AF_INET, SOCK_STREAM), {loopback_v4, 8000});
  SocketAddress address = SocketAddress::of({loopback_v4, 8000});
  if (::connect(client.number(), address.get(), address.size) != 0 || !is_readable(listener, 60'000))
    fail_errno("cannot connect");
  const Fd peer(::accept(listener.number(), nullptr, nullptr));
  write_all(peer, "word", "a word");
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(peer.number(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  return client;
}

}  // namespace

TEST_CASE("a guest cannot make the host keep more than a window for a reader that stalls") {
  PlayedTunnel played;
  const std::string piece(65536, 'x');
  const auto send_pieces = [&](int count) {
    while (count-- > 0) played.play(FrameKind::data, piece, piece.size());
  };
  CHECK_NOTHROW(send_pieces(4));
  CHECK_THROWS_WITH(send_pieces(32), "the microVM sent more than its window");
}

TEST_CASE("a frame of an impossible size ends the tunnel") {
  CHECK_NOTHROW(PlayedTunnel().play(FrameKind::data, "", largest_frame));
  CHECK_THROWS_WITH(PlayedTunnel().play(FrameKind::data, "", largest_frame + 1),
                    "the microVM sent a frame that is too long");
  CHECK_THROWS_WITH(PlayedTunnel().play(FrameKind::credit, "abc", 3), "the microVM sent a frame that is too short");
}

TEST_CASE("a reset is passed on as one, also when a write has met it first") {
  const std::string ending = run_in_child([] {
    Fd line;
    Tunnel tunnel{make_packet_pair(line), [](const Frame&) {}};
    // It is not read until the frame has come, and so until that has been written.
    tunnel.open(6, reset_connection(), {.awaits_peer = true});
    write_all(line, cat(raw_bytes(FrameHeader{6, 1, FrameKind::data}), 'x'), "a frame");
    while (tunnel.is_open(6)) tunnel.wait({}, 60'000);
    tunnel.wait({}, 0);
    std::string frames(4096, '\0');
    FrameHeader last;
    while (is_readable(line)) {
      const ssize_t length = ::read(line.number(), frames.data(), frames.size());
      std::memcpy(&last, &frames.at(length - sizeof last), sizeof last);
    }
    return std::string(last.kind == FrameKind::reset ? "reset" : "clean");
  });
  CHECK(ending == "reset");
}
