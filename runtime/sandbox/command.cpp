#include "sandbox/command.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) ::sigaddset(&set, number);
  return set;
}

// Before any pump starts, so that every thread has them blocked.
Fd take_over_signals() {
  // Blocked, these three turn into errors of the call that would have raised them.
  const sigset_t silenced = set_of({SIGPIPE, SIGTTIN, SIGTTOU});
  const sigset_t heard = set_of({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT});
  ::sigprocmask(SIG_BLOCK, &silenced, nullptr);
  ::sigprocmask(SIG_BLOCK, &heard, nullptr);
  Fd signals(::signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) fail_errno("cannot listen for signals");
  return signals;
}

// As under nohup.
bool is_ignored_hangup(int number) {
  struct sigaction action {};
  return number == SIGHUP && ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Command::Command(Sandbox& sandbox, Strings argv, bool capture)
    : sandbox_(sandbox),
      argv_(std::move(argv)),
      signals_(take_over_signals()),
      relay_({capture, sandbox.blueprint().manifest.budgets.output_bytes}, sandbox.jail().root(),
             sandbox.blueprint().plan.host_ids),
      watchdog_(sandbox.prepare_for_command()) {
  const Plan& plan = sandbox.blueprint().plan;
  sandbox.audit().record(
      "exec", Json::object().set_byte_list("argv", argv_).set_bytes("cwd", plan.workspace).set("by", "caller"));
  started_ms_ = elapsed_ms();
  Strings environment = plan.environment;
  for (const auto& variable : sandbox.network().variables()) environment.push_back(variable);
  job_ = sandbox.jail().launch(plan.workspace, argv_, environment, relay_.command_ends(), relay_.terminal_index());
  relay_.close_command_ends();
}

void Command::await_end() {
  for (int timeout = time_left_ms(); !has_ended_; timeout = time_left_ms()) {
    Terminal* terminal = relay_.terminal();
    // A shell's `fg` sends no signal to a job that is running.
    if (terminal != nullptr && terminal->awaits_foreground()) {
      terminal->claim();
      timeout = std::min(timeout, 100);
    }
    std::vector<pollfd> watched{{interceptor_ ? interceptor_->listener().number() : -1, POLLIN, 0},
                                {relay_.signals().over_limit.number(), POLLIN, 0},
                                {signals_.number(), POLLIN, 0},
                                {sandbox_.jail().control().number(), POLLIN, 0},
                                {watchdog_.wakeup().number(), POLLIN, 0}};
    for (const FdView source : relay_.idle_sources()) watched.push_back({source.number(), POLLIN, 0});
    const auto pumps_end = static_cast<std::ptrdiff_t>(watched.size());
    for (const FdView source : sandbox_.network().sources()) watched.push_back({source.number(), POLLIN, 0});
    if (::poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR)
      fail_errno("cannot wait for the command");
    if ((watched[0].revents & POLLIN) != 0) exceed(interceptor_->serve());
    // No process uses the filter any more.
    if ((watched[0].revents & POLLHUP) != 0) interceptor_.reset();
    const auto is_ready = [](const pollfd& source) { return source.revents != 0; };
    if (std::any_of(watched.begin() + 5, watched.begin() + pumps_end, is_ready)) relay_.start_ready_pumps();
    if (std::any_of(watched.begin() + pumps_end, watched.end(), is_ready)) sandbox_.network().serve();
    exceed(sandbox_.network().overrun());
    if (watched[1].revents != 0) check_output();
    if (watched[2].revents != 0) hear_signal();
    if (watched[3].revents != 0 && !has_ended_) hear_init();
    if (!has_ended_) exceed(watchdog_.check());
  }
  result_.wall_ms = elapsed_ms() - started_ms_;
  // A command that a budget has killed, or has refused a fork, seems to end by itself.
  if (!result_.overrun) exceed(watchdog_.check_at_end());
}

// Until the wall budget or the watchdog needs attention.
int Command::time_left_ms() {
  const auto& limit = sandbox_.blueprint().manifest.budgets.wall_ms;
  if (!limit || has_ended_) return watchdog_.timeout_ms();
  const std::uint64_t used = elapsed_ms() - started_ms_;
  if (used >= *limit) exceed(Overrun{"wall", format_duration(*limit), format_duration(used)});
  return static_cast<int>(std::min<std::uint64_t>(left_of(*limit, used), watchdog_.timeout_ms()));
}

void Command::check_output() {
  const PumpSignals& signals = relay_.signals();
  if (signals.output_bytes > signals.output_limit)
    exceed(Overrun{"output", format_size(signals.output_limit), describe_size(signals.output_bytes)});
}

void Command::exceed(std::optional<Overrun> overrun) {
  if (!overrun || result_.overrun) return;
  has_ended_ = true;
  result_.overrun = std::move(overrun);
}

void Command::hear_init() {
  Message message;
  Attachments attached;
  if (!receive_message(sandbox_.jail().control(), message, attached))
    fail(code::system, "the sandbox's init was killed, and the command with it");
  if (message.job != job_) {
    if (interceptor_) interceptor_->job_ended(message.job);
    return;
  }
  switch (message.kind) {
    case Message::Kind::listening:
      interceptor_.emplace(std::move(attached[0]), std::move(attached[1]), sandbox_.blueprint().plan, sandbox_.jail(),
                           sandbox_.audit(), watchdog_);
      break;
    case Message::Kind::fault:
      hear_fault(message.fault);
      break;
    case Message::Kind::stopped:
      // No budget is watched while remand is stopped, so only the person at the keyboard may cause that.
      if (elapsed_ms() - relay_.signals().suspend_typed_at.exchange(0) < 2000) {
        suspend(0);
      } else if (!watchdog_.has_stopped_workload()) {
        sandbox_.jail().signal(job_, SIGCONT);
      }
      break;
    case Message::Kind::ended:
      has_ended_ = true;
      if (WIFSIGNALED(message.value)) result_.signal = WTERMSIG(message.value);
      result_.status = WEXITSTATUS(message.value);
      break;
    default:
      break;
  }
}

void Command::hear_fault(const Fault& fault) {
  if (fault.stage != Stage::exec) {
    // A budget too small for any process.
    exceed(watchdog_.check_at_end());
    if (result_.overrun) return;
    sandbox_.jail().report(fault);
  }
  has_ended_ = true;
  const bool is_missing = fault.error == ENOENT || fault.error == ENOTDIR;
  result_.status = is_missing ? 127 : 126;
  result_.exec_error =
      cat(printable(argv_.at(0)), ": ", is_missing ? "not found in the sandbox" : std::strerror(fault.error));
}

void Command::hear_signal() {
  signalfd_siginfo heard{};
  if (::read(signals_.number(), &heard, sizeof heard) != sizeof heard) return;
  const auto number = static_cast<int>(heard.ssi_signo);
  if (number == SIGTSTP) return suspend(::getpid());
  if (number != SIGWINCH && number != SIGCONT) {
    if (is_ignored_hangup(number)) return;
    // First, since the command may catch the signal and go on.
    if (number != SIGUSR1 && number != SIGUSR2) sandbox_.network().cancel();
    sandbox_.jail().signal(job_, number);
  } else if (Terminal* terminal = relay_.terminal()) {
    terminal->claim();
  }
}

// Zero stops remand's whole process group, as Ctrl-Z would have on a terminal that was not raw.
void Command::suspend(pid_t whom) {
  Terminal* terminal = relay_.terminal();
  sandbox_.jail().signal_all(SIGSTOP);
  if (terminal != nullptr) terminal->release();
  const sigset_t stop = set_of({SIGTSTP});
  ::kill(whom, SIGTSTP);
  ::pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  if (terminal != nullptr) terminal->claim();
  sandbox_.jail().signal_all(SIGCONT);
}

CommandResult Command::finish(const JailUsage& reaped) {
  // A slow reader is waited for, as the command itself would have waited, until remand is told to go.
  constexpr int patience_after_kill_ms = 1000;
  const sigset_t fatal = set_of({SIGINT, SIGTERM, SIGHUP, SIGQUIT});
  ::signalfd(signals_.number(), &fatal, 0);
  relay_.finish(signals_, result_.overrun || result_.signal ? patience_after_kill_ms : -1);
  check_output();
  // A command that the gateway has cut off may have ended before the news came.
  exceed(sandbox_.network().overrun());
  Usage& usage = result_.usage = watchdog_.usage();
  // The watchdog only samples, and a kernel before 5.19 keeps no peak for a cgroup.
  if (!sandbox_.blueprint().cgroup || usage.peak_memory_bytes == 0) {
    usage.cpu_ms = std::max(usage.cpu_ms, reaped.cpu_ms);
    usage.peak_memory_bytes = std::max(usage.peak_memory_bytes, reaped.largest_resident_bytes);
  }
  usage.peak_processes = std::max<std::uint64_t>(usage.peak_processes, 1);
  result_.output = relay_.capture(1);
  result_.errors = relay_.capture(2);
  if (const auto& overrun = result_.overrun) {
    sandbox_.audit().record("budget",
                            Json::object({{"budget", overrun->budget},
                                          {"limit", overrun->limit},
                                          {"used", overrun->used},
                                          {"mechanism", describe_enforcement(sandbox_.blueprint())[overrun->budget]}}));
  }
  sandbox_.audit().record("exit", describe_outcome(result_).set("wall_ms", result_.wall_ms));
  return std::move(result_);
}

}  // namespace remand
