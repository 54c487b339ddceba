#include "guest/guest.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/units.hpp"

namespace remand {
namespace {

constexpr off_t log_bytes = 16384;
constexpr std::uint64_t most_claimed_bytes = std::uint64_t{1} << 48;

GuestConfig brief_for(const Plan& plan, std::uint64_t most_threads) {
  GuestConfig config{.user = plan.ids.user,
                     .group = plan.ids.group,
                     .umask = ::umask(0),
                     .is_live = plan.is_live,
                     .most_threads = most_threads};
  ::umask(config.umask);
  for (std::size_t at = 0; at < inherited_limits.size(); ++at) ::getrlimit(inherited_limits[at], &config.limits[at]);
  return config;
}

// The guest counts its own processes. This only keeps a kernel that was broken into from using up the host's.
void limit_host_threads(std::uint64_t guest_threads) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NPROC, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_max, 4096 + 16 * guest_threads);
  if (::setrlimit(RLIMIT_NPROC, &limit) != 0) fail_errno("cannot limit the number of processes");
}

}  // namespace

Fd make_packet_pair(Fd& own_end) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket");
  own_end = Fd(ends[0]);
  const timeval patience{.tv_sec = guest_patience_ms / 1000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    ::setsockopt(own_end.number(), SOL_SOCKET, option, &patience, sizeof patience);
  return Fd(ends[1]);
}

Guest::Guest(std::unique_ptr<GuestKernel> kernel, const Plan& plan, const Limits& limits, const BpfProgram& filter)
    : kernel_(std::move(kernel)),
      is_live_(plan.is_live),
      most_threads_(process_backstop(limits)),
      log_(::memfd_create("guest-log", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  guests_ends_ = {make_packet_pair(commands_), make_packet_pair(questions_)};
  const GuestConfig config = brief_for(plan, most_threads_);
  // Unlike a pipe, a full file makes nobody wait.
  if (!log_ || ::ftruncate(log_.number(), log_bytes) != 0 ||
      ::fcntl(log_.number(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
      ::send(questions_.number(), &config, sizeof config, 0) < 0 ||
      ::send(questions_.number(), filter.data(), filter.size() * sizeof filter[0], 0) < 0)
    fail_errno("cannot prepare a guest");
}

std::vector<int> Guest::descriptors() const {
  std::vector<int> numbers = kernel_->descriptors();
  numbers.insert(numbers.end(), {guests_ends_[0].number(), guests_ends_[1].number(), log_.number()});
  return numbers;
}

void Guest::complain(const std::exception& error) const noexcept {
  try_write_all(log_, error.what());
  try_write_all(log_, "\n");
}

void Guest::gather() noexcept try { kernel_->gather(); } catch (const std::exception& error) {
  complain(error);
}

// If anything fails, the supervisor finds the channels closed, and the reason in the log.
void Guest::move_in() noexcept {
  // So that a mount which is granted later reaches the copies that the guest's kernel makes.
  const bool is_shared = ::mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr) == 0;
  if (is_shared && ::fork() == 0) {
    try {
      const sigset_t none{};
      ::sigprocmask(SIG_SETMASK, &none, nullptr);
      ::dup2(log_.number(), 2);
      limit_host_threads(most_threads_);
      kernel_->boot({guests_ends_[0], guests_ends_[1], log_});
    } catch (const std::exception& error) {
      complain(error);
    }
    ::_exit(125);
  }
  guests_ends_ = {};
  log_.close();
  for (const int number : kernel_->descriptors()) ::close(number);
}

Error Guest::failure(std::string_view error_code, std::string_view what) const {
  std::string text(1024, '\0');
  read_at(log_, text, 0, "the guest's log");
  text.resize(std::min(text.size(), text.find('\0')));
  // The first lines give the cause, and a dump of stacks may follow.
  Strings lines;
  for (const auto line : split(text, '\n')) {
    if (!trim(line).empty() && lines.size() < 2) lines.push_back(printable_line(trim(line)));
  }
  return {error_code, cat(what, lines.empty() ? "" : ": ", join(lines, "; "))};
}

void Guest::await_ready() {
  guests_ends_ = {};
  kernel_->greet(commands_);
  Message message;
  Attachments attached;
  if (!receive_message(commands_, message, attached) || message.kind != Message::Kind::ready || !kernel_->execs())
    throw failure(code::setup_failed, "the guest kernel did not start");
}

void Guest::ask(GuestQuestion question, Numbers arguments) {
  arguments.insert(arguments.begin(), static_cast<std::uint64_t>(question));
  if (send_numbers(questions_, arguments)) ++unanswered_[question];
}

std::optional<Numbers> Guest::await_answer(GuestQuestion question, int patience_ms) {
  const std::uint64_t deadline_ms = elapsed_ms() + patience_ms;
  while (unanswered_[question] != 0 && is_readable(questions_, static_cast<int>(left_of(deadline_ms, elapsed_ms())))) {
    Numbers answer = receive_numbers(questions_);
    const auto asked = answer.empty() ? unanswered_.end() : unanswered_.find(static_cast<GuestQuestion>(answer[0]));
    if (asked == unanswered_.end() || asked->second == 0) break;
    answer.erase(answer.begin());
    if (asked->first == GuestQuestion::census && answer.size() >= 2) census_ = answer;
    if (--asked->second == 0 && asked->first == question) return answer;
  }
  return std::nullopt;
}

// The guest's clock goes on while the host runs something else, so it gives only the proportions.
void Guest::charge(std::span<WatchedCommand* const> commands, const Numbers& census) {
  constexpr std::uint64_t most_unexplained_us = 1'000'000;
  const std::uint64_t ticked = left_of(census[0], ticked_us_);
  ticked_us_ = census[0];
  const auto earlier = std::exchange(ticked_us_by_job_, {});
  const std::uint64_t due_us = ticked != 0 || uncharged_us_ > most_unexplained_us ? std::exchange(uncharged_us_, 0) : 0;
  for (WatchedCommand* watched : commands) {
    watched->threads = watched->resident_bytes = 0;
    double share = ticked == 0 ? 1 / static_cast<double>(commands.size()) : 0;
    for (std::size_t at = 2; at + 5 <= census.size(); at += 5) {
      const std::uint64_t job = census[at];
      if (watched->ancestor != ancestor_of_job(job, is_live_)) continue;
      const auto before = earlier.find(job);
      const std::uint64_t own = left_of(census[at + 1], before != earlier.end() ? before->second : 0);
      ticked_us_by_job_[job] = census[at + 1];
      watched->threads = std::min<std::uint64_t>(census[at + 2], UINT32_MAX);
      watched->resident_bytes = std::min<std::uint64_t>(census[at + 3], most_claimed_bytes);
      watched->note_written(std::min<std::uint64_t>(census[at + 4], most_claimed_bytes));
      if (own != 0) watched->active_ms = elapsed_ms();
      if (ticked != 0) share = std::min(1.0, static_cast<double>(own) / static_cast<double>(ticked));
    }
    watched->cpu_us += static_cast<std::uint64_t>(share * static_cast<double>(due_us));
  }
}

// What a command held before it ended, or was killed, is not to be charged to those that are left.
void Guest::note_claim(std::span<WatchedCommand* const> commands) {
  const auto still_runs = [&](std::uint64_t ancestor) {
    return std::any_of(commands.begin(), commands.end(), [&](const WatchedCommand* watched) {
      return static_cast<std::uint64_t>(watched->ancestor) == ancestor && !watched->killed_ms;
    });
  };
  if (census_ && std::all_of(asked_about_.begin(), asked_about_.end(), still_runs))
    claimed_bytes_ = std::max(claimed_bytes_, std::min((*census_)[1], most_claimed_bytes));
}

// A claim can only add to what the host has measured.
std::uint64_t Guest::memory_in_use(std::uint64_t measured_bytes) {
  return std::max(std::exchange(claimed_bytes_, 0), left_of(measured_bytes, kernel_->spare_memory_bytes()));
}

std::uint64_t Guest::split_usage(std::span<WatchedCommand* const> commands, std::uint64_t cpu_us, bool is_final) {
  // A guest that has not run has no news, and asking it would make it run.
  constexpr std::uint64_t least_news_us = 20'000;
  constexpr int final_patience_ms = 1000;
  uncharged_us_ += left_of(cpu_us, cpu_us_);
  cpu_us_ = cpu_us;
  await_answer(GuestQuestion::census, 0);
  note_claim(commands);
  if (is_final || (unanswered_[GuestQuestion::census] == 0 && cpu_us - cpu_us_at_question_ >= least_news_us)) {
    cpu_us_at_question_ = cpu_us;
    asked_about_.clear();
    for (const WatchedCommand* watched : commands) asked_about_.push_back(watched->ancestor);
    ask(GuestQuestion::census);
    if (await_answer(GuestQuestion::census, is_final ? final_patience_ms : 0)) note_claim(commands);
  }
  if (const auto census = std::exchange(census_, std::nullopt)) charge(commands, *census);

  std::uint64_t threads = 0;
  for (WatchedCommand* watched : commands) {
    if (watched->ancestor == 1) watched->cpu_us = cpu_us;
    threads += watched->threads;
    if (watched->killed_ms && elapsed_ms() - *watched->killed_ms > guest_patience_ms)
      throw failure(code::system, "the guest kernel does not end a command that was killed");
  }
  return threads;
}

std::vector<std::vector<pid_t>> Guest::socket_owners(std::string_view protocol, Port port) {
  constexpr int patience_ms = 2000;
  ask(GuestQuestion::owners, {static_cast<std::uint64_t>(protocol == "udp" ? IPPROTO_UDP : IPPROTO_TCP), port});
  std::vector<std::vector<pid_t>> owners;
  for (const std::uint64_t job : await_answer(GuestQuestion::owners, patience_ms).value_or(Numbers()))
    owners.push_back({static_cast<pid_t>(ancestor_of_job(job, is_live_))});
  return owners;
}

void Guest::set_paused(bool is_paused) {
  constexpr int patience_ms = 10'000;
  if (is_paused ? pauses_++ != 0 : --pauses_ != 0) return;
  const GuestQuestion question = is_paused ? GuestQuestion::pause : GuestQuestion::resume;
  ask(question);
  await_answer(question, patience_ms);
}

void Guest::flush() {
  // The guest may be waiting behind a rename, which waits for the supervisor. It then flushes by itself a little later.
  constexpr int patience_ms = 3000;
  if (!kernel_->keeps_mapped_writes() || pauses_ != 0) return;
  ask(GuestQuestion::flush);
  await_answer(GuestQuestion::flush, patience_ms);
}

ScreenLink::ScreenLink(const std::array<FdView, 3>& streams, int terminal) : pty_(duplicate(streams.at(terminal))) {
  for (std::size_t at = 0; at < streams.size(); ++at) screen_.is_terminal.at(at) = ::isatty(streams[at].number()) != 0;
  if (::tcgetattr(pty_.number(), &screen_.settings) != 0) fail_errno("cannot pass the terminal to the guest");
  termios raw = screen_.settings;
  ::cfmakeraw(&raw);
  ::tcsetattr(pty_.number(), TCSANOW, &raw);
}

void ScreenLink::update(FdView job_channel) {
  winsize size{};
  ::ioctl(pty_.number(), TIOCGWINSZ, &size);
  if (has_sent_ && std::memcmp(&size, &screen_.size, sizeof size) == 0) return;
  screen_.size = size;
  has_sent_ = ::send(job_channel.number(), &screen_, sizeof screen_, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

}  // namespace remand
