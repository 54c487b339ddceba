// The guest's end. It is the machine's first process, outside the PID namespace of the guest's init and the workload.
#include <fcntl.h>
#include <linux/random.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/system/spawning.hpp"
#include "base/units.hpp"
#include "guest/wire.hpp"
#include "plan/gateway_messages.hpp"
#include "remand_guest/groups.hpp"
#include "remand_guest/vm/guest_network.hpp"
#include "remand_guest/vm/relays.hpp"

namespace remand {
namespace {

constexpr std::uint64_t guest_flush_ms = 60'000;

// The relay's end, and the other.
std::pair<Fd, Fd> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

// The time has aged on its way, so the clock is set back only when it is far ahead.
void follow_clock(std::int64_t host_ns) {
  constexpr std::int64_t second_ns = 1'000'000'000;
  const std::int64_t ahead_ns = wall_clock_ns() - host_ns;
  const timespec time{host_ns / second_ns, host_ns % second_ns};
  if (ahead_ns < 0 || ahead_ns > 5 * second_ns) ::clock_settime(CLOCK_REALTIME, &time);
}

void add_entropy(std::string_view seed) {
  const std::array sizes{static_cast<int>(8 * seed.size()), static_cast<int>(seed.size())};
  const Fd pool(::open("/dev/urandom", O_WRONLY | O_CLOEXEC));
  if (::ioctl(pool.number(), RNDADDENTROPY, cat(raw_bytes(sizes), seed).data()) != 0)
    fail_errno("cannot seed the guest's random numbers");
}

// At an unmap, FUSE copies the pages that were written, and sends the copies when the process may already be gone.
bool has_pages_on_their_way() {
  // Otherwise each processor keeps a part of the count to itself.
  try_write_file("/proc/sys/vm/stat_refresh", "1");
  const std::string counts = read_text(guest_proc(), "meminfo");
  // A kernel without that line makes no copies, and the unmap itself waits.
  const std::size_t line = counts.find("WritebackTmp:");
  return line != std::string::npos && words(std::string_view(counts).substr(line, 32)).at(1) != "0";
}

class GuestRelay {
 public:
  GuestRelay(GuestRelayEnds ends, std::pair<Fd, Fd> execs)
      : commands_(duplicate(ends.commands)),
        tunnel_(std::move(ends.line), [this](const Frame& frame) { handle(frame); }),
        calls_(std::move(ends.listener), std::move(execs.second)),
        network_(tunnel_, calls_) {
    const auto on_news = [this](const Message& message, Attachments&) { hold(commands_channel, message); };
    tunnel_.open(commands_channel, std::move(ends.commands), {.has_packets = true, .on_message = on_news});
    tunnel_.open(questions_channel, std::move(ends.questions), {.has_packets = true});
    tunnel_.open(execs_channel, std::move(execs.first), {.writes = false, .has_packets = true});
  }

  [[noreturn]] void serve() {
    std::vector<Tunnel::Source> sources;
    network_.add_to(sources);
    while (tunnel_.is_open(commands_channel)) {
      const bool is_timing =
          std::any_of(jobs_.begin(), jobs_.end(), [](const auto& job) { return !job.second.held.empty(); });
      tunnel_.wait(sources, is_timing ? 100 : -1);
      for (auto at = jobs_.begin(); at != jobs_.end();) at = release(at->second) ? jobs_.erase(at) : std::next(at);
    }
    fail(code::system, "the guest's init has ended");
  }

 private:
  struct Mark {
    ChannelId channel;
    std::uint64_t bytes;
    std::uint64_t deadline_ms = UINT64_MAX;
  };
  // The supervisor takes a command's end to mean that its output has been written, its execs have been told and its
  // uploads have left, and at a task's end it stops the machine. So the news waits until they have arrived.
  struct HeldNews {
    ChannelId channel;
    Message message;
    std::vector<Mark> marks;
    // Another command may never stop writing.
    std::uint64_t waits_for_pages_until_ms = 0;
  };
  struct RelayedJob {
    ChannelId channel = 0;
    Fd own_end;
    // Kept open, so that the channel's end cannot overtake the news.
    Fd jobs_end;
    std::optional<ChannelId> input;
    std::vector<ChannelId> outputs{execs_channel};
    std::deque<HeldNews> held;
    std::optional<std::uint64_t> killed_ms;
    bool is_gone = false;
  };

  void hold(ChannelId channel, Message message) {
    const auto found = jobs_.find(message.job);
    if (found == jobs_.end()) return tunnel_.send_data(channel, raw_bytes(message));
    RelayedJob& job = found->second;
    if (channel == commands_channel) {
      tunnel_.drain(job.channel);
      calls_.forget_job(message.job);
      job.is_gone = true;
    }
    if (job.input) tunnel_.settle_loan(*job.input);
    HeldNews& news = job.held.emplace_back(HeldNews{channel, message});
    if (message.kind == Message::Kind::listening) {
      // An exec is told with its job's number, which is all that its cgroup gives away.
      news.message.process = static_cast<int>(message.job);
    } else {
      for (const ChannelId output : job.outputs) news.marks.push_back({output, tunnel_.mark(output)});
    }
    if (channel == commands_channel || message.kind != Message::Kind::ended) return;
    news.waits_for_pages_until_ms = elapsed_ms() + guest_flush_ms;
    // A closed socket may have more queued behind what can be read now, so its end is waited for.
    const std::uint64_t patience_ms = message.has_survivors ? 2000 : longest_drain_ms;
    for (const ChannelId id : network_.connections_of(message.job))
      news.marks.push_back({id, message.has_survivors ? tunnel_.mark(id) : UINT64_MAX, elapsed_ms() + patience_ms});
  }

  // True when there will be no more news of the job.
  bool release(RelayedJob& job) {
    // A reader that has stalled must not keep a killed command from ending.
    constexpr std::uint64_t patience_ms = 500;
    const auto has_arrived = [&](const Mark& mark) {
      return tunnel_.has_delivered(mark.channel, mark.bytes) || elapsed_ms() > mark.deadline_ms ||
             (mark.channel != execs_channel && job.killed_ms && elapsed_ms() - *job.killed_ms > patience_ms);
    };
    for (; !job.held.empty(); job.held.pop_front()) {
      const HeldNews& news = job.held.front();
      if (!std::all_of(news.marks.begin(), news.marks.end(), has_arrived)) return false;
      if (elapsed_ms() < news.waits_for_pages_until_ms && has_pages_on_their_way()) return false;
      tunnel_.send_data(news.channel, raw_bytes(news.message));
    }
    return job.is_gone;
  }

  void pass_order(ChannelId channel, const Message& order) {
    FdView attached;
    if (order.kind == Message::Kind::prepare) {
      RelayedJob& job = jobs_[order.job];
      job.channel = channel;
      std::tie(job.own_end, job.jobs_end) = make_socket_pair(SOCK_SEQPACKET);
      const auto on_news = [this, channel](const Message& message, Attachments&) { hold(channel, message); };
      tunnel_.open(channel, duplicate(job.own_end), {.has_packets = true, .on_message = on_news});
      attached = job.jobs_end;
    } else if (order.kind == Message::Kind::signal && order.value == SIGKILL && jobs_.contains(order.job)) {
      jobs_.at(order.job).killed_ms = elapsed_ms();
    }
    send_message(commands_, order, {attached});
  }

  // Returns the command's end.
  Fd open_stream(ChannelId id, bool is_input, bool is_terminal, bool is_lent) {
    if (is_terminal) {
      auto [own, theirs] = make_socket_pair(SOCK_STREAM);
      tunnel_.open(id, std::move(own), {});
      return std::move(theirs);
    }
    Pipe pipe = make_pipe();
    // So that the command can open /dev/stdout.
    if (::fchown(pipe.read_end.number(), machine_workload_id, machine_workload_id) != 0)
      fail_errno("cannot hand a stream to a command");
    tunnel_.open(id, std::move(is_input ? pipe.write_end : pipe.read_end),
                 {.reads = !is_input, .writes = is_input, .lends_first_page = is_lent});
    return std::move(is_input ? pipe.read_end : pipe.write_end);
  }

  void pass_launch(const LaunchFrame& launch) {
    const Fd file = file_in_memory(std::exchange(words_, {}));
    std::map<ChannelId, Fd> ends;
    const auto found = jobs_.find(launch.message.job);
    for (std::size_t at = 0; at < launch.streams.size(); ++at) {
      const ChannelId id = launch.streams.at(at);
      if (!ends.contains(id))
        ends[id] = open_stream(id, at == 0, launch.is_terminal.at(at), at == 0 && launch.lends_input);
      if (found != jobs_.end() && (at != 0 || launch.is_terminal[0])) found->second.outputs.push_back(id);
    }
    if (found == jobs_.end()) return;
    found->second.input = launch.streams[0];
    send_message(found->second.own_end, launch.message,
                 {file, ends[launch.streams[0]], ends[launch.streams[1]], ends[launch.streams[2]]});
  }

  void handle(const Frame& frame) {
    switch (frame.kind) {
      case FrameKind::clock:
        follow_clock(frame.as<std::int64_t>());
        network_.forget_closed_listeners();
        return tunnel_.send(FrameKind::clock, 0);
      case FrameKind::seed:
        return add_entropy(frame.bytes);
      case FrameKind::order:
        return pass_order(frame.channel, frame.as<Message>());
      case FrameKind::words:
        return append(words_, frame.bytes);
      case FrameKind::launch:
        return pass_launch(frame.as<LaunchFrame>());
      default:
        return network_.handle(frame);
    }
  }

  Fd commands_;
  Tunnel tunnel_;
  WorkloadCalls calls_;
  GuestNetwork network_;
  std::map<JobId, RelayedJob> jobs_;
  std::string words_;
};

}  // namespace

void relay_in_guest(GuestRelayEnds ends) {
  std::signal(SIGPIPE, SIG_IGN);
  // A busy workload must neither look like a guest that hangs, nor get to signal a call that is on its way here.
  const sched_param priority{.sched_priority = 1};
  ::sched_setscheduler(0, SCHED_FIFO, &priority);
  static GuestRelay relay(std::move(ends), make_socket_pair(SOCK_SEQPACKET));
  relay.serve();
}

}  // namespace remand
