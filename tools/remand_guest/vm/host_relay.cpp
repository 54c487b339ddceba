// The host's end. It runs in the jail with no capability and no file of the sandbox's, since it parses what the guest
// sends. It passes the guest's packets to the supervisor unread, and never a descriptor.
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/dir.hpp"
#include "base/system/process.hpp"
#include "base/system/signals.hpp"
#include "base/units.hpp"
#include "guest/wire.hpp"
#include "remand_guest/vm/host_network.hpp"
#include "remand_guest/vm/relays.hpp"

namespace remand {
namespace {

static_assert(sizeof(GuestScreen) != sizeof(Message), "a job's channel tells them apart by their sizes");

constexpr int beat_ms = 5000;
// Beats are counted, and not seconds, so a host that was suspended finds no fault. The supervisor bounds the boot.
constexpr unsigned most_silent_beats = 6;

bool is_same_file(FdView first, FdView second) {
  Status one{};
  Status other{};
  return ::fstat(first.number(), &one) == 0 && ::fstat(second.number(), &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

class HostRelay {
 public:
  HostRelay() : tunnel_(Fd(relay_line), [this](const Frame& frame) { handle(frame); }), network_(tunnel_) {
    const auto on_order = [this](const Message& message, Attachments& attached) { pass_order(message, attached); };
    tunnel_.open(commands_channel, Fd(standard_input.number()), {.has_packets = true, .on_message = on_order});
    tunnel_.open(questions_channel, Fd(standard_output.number()), {.has_packets = true});
    tunnel_.open(execs_channel, Fd(relay_execs), {.reads = false, .has_packets = true});
    std::array<char, 64> seed{};
    if (::getrandom(seed.data(), seed.size(), 0) < 0) fail_errno("cannot seed the microVM");
    tunnel_.send(FrameKind::seed, 0, raw_bytes(seed));
    send_clock();
  }

  [[noreturn]] void serve() {
    const Fd exits = listen_for_signals({SIGCHLD});
    check_children();
    for (std::uint64_t beat_due_ms = elapsed_ms() + beat_ms; tunnel_.is_open(commands_channel);) {
      std::vector<Tunnel::Source> sources{{exits, [&] { next_signal(exits), check_children(); }}};
      network_.add_to(sources);
      tunnel_.wait(sources, static_cast<int>(left_of(beat_due_ms, elapsed_ms())));
      if (elapsed_ms() < beat_due_ms) continue;
      beat_due_ms = elapsed_ms() + beat_ms;
      if (!has_booted_) continue;
      if (++silent_beats_ > most_silent_beats)
        fail(code::system, "the microVM has not answered for ", format_duration(most_silent_beats * beat_ms));
      send_clock();
    }
    ::_exit(0);
  }

 private:
  // Without its file server, the guest would wait for ever.
  static void check_children() {
    if (::waitpid(-1, nullptr, WNOHANG) > 0) fail(code::system, "the microVM or its file server has stopped");
  }

  void send_clock() { tunnel_.send(FrameKind::clock, 0, raw_bytes(wall_clock_ns())); }

  void handle(const Frame& frame) {
    if (frame.kind != FrameKind::clock) return network_.handle(frame);
    silent_beats_ = 0;
    // The first waited for the boot.
    if (!std::exchange(has_booted_, true)) send_clock();
  }

  void pass_order(const Message& message, Attachments& attached) {
    ChannelId id = 0;
    if (message.kind == Message::Kind::prepare) {
      id = network_.next_channel();
      const auto on_launch = [this, id](const Message& launch, Attachments& files) { pass_launch(id, launch, files); };
      // The supervisor must have heard of the job's process before it hears of that one's exec.
      tunnel_.open(id, std::move(attached[0]), {.has_packets = true, .awaits_peer = true, .on_message = on_launch});
    }
    tunnel_.send(FrameKind::order, id, raw_bytes(message));
  }

  void pass_launch(ChannelId job, const Message& message, Attachments& attached) {
    if (message.kind == Message::Kind::fault) fail(code::system, "the microVM's relay has run out of descriptors");
    // The host stamps the files, so `make` would warn of a guest whose clock is behind.
    send_clock();
    const std::string text = read_all(attached[0], "a command");
    for (std::size_t at = 0; at < text.size(); at += largest_frame)
      tunnel_.send(FrameKind::words, job, std::string_view(text).substr(at, largest_frame));

    LaunchFrame launch{message};
    launch.lends_input = ::fcntl(attached[1].number(), F_GETPIPE_SZ) >= 0;
    for (std::size_t at = 0; at < launch.streams.size(); ++at) {
      const bool is_terminal = launch.is_terminal.at(at) = ::isatty(attached[at + 1].number()) != 0;
      for (std::size_t earlier = is_terminal ? 0 : 1; earlier < at; ++earlier) {
        if (is_same_file(attached[earlier + 1], attached[at + 1])) launch.streams.at(at) = launch.streams.at(earlier);
      }
      if (launch.streams.at(at) != 0) continue;
      launch.streams.at(at) = network_.next_channel();
      tunnel_.open(launch.streams.at(at), duplicate(attached[at + 1]),
                   {.reads = is_terminal || at == 0,
                    .writes = is_terminal || at != 0,
                    .lends_first_page = launch.lends_input && at == 0});
    }
    tunnel_.send(FrameKind::launch, job, raw_bytes(launch));
  }

  Tunnel tunnel_;
  HostNetwork network_;
  bool has_booted_ = false;
  unsigned silent_beats_ = 0;
};

}  // namespace

void relay_on_host() {
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  // It outlives an exception, so that the reason is in the log before the supervisor finds the channels closed.
  static HostRelay relay;
  relay.serve();
}

}  // namespace remand
