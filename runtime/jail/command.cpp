#include "jail/command.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "jail/filter.hpp"

namespace remand {
namespace {

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

bool limit_processes(rlim_t most) {
  rlimit limit{};
  if (most == 0) return true;
  if (::getrlimit(RLIMIT_NPROC, &limit) != 0) return false;
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  return ::setrlimit(RLIMIT_NPROC, &limit) == 0;
}

// Ends as the command ended, so that init reports the same status.
[[noreturn]] void mirror(int status) {
  if (WIFSIGNALED(status)) {
    sigset_t fatal;
    ::sigemptyset(&fatal);
    ::sigaddset(&fatal, WTERMSIG(status));
    std::signal(WTERMSIG(status), SIG_DFL);
    ::kill(::getpid(), WTERMSIG(status));
    ::sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
  }
  ::_exit(WEXITSTATUS(status));
}

[[noreturn]] void lead_session(pid_t command, const sigset_t& blocked) {
  ::close_range(3, ~0U, 0);
  for (;;) {
    const int number = ::sigwaitinfo(&blocked, nullptr);
    if (number > 0 && number != SIGCHLD) ::kill(-command, number);
    int status = 0;
    if (::waitpid(command, &status, WNOHANG | WUNTRACED) != command) continue;
    if (!WIFSTOPPED(status)) mirror(status);
    ::kill(::getpid(), SIGSTOP);
  }
}

// The kernel discards Ctrl-Z for a process group that has no parent in its session. So this process
// stays behind to lead the session, as a shell would, and the command goes on in a child.
void move_under_session_leader(int terminal, const Reporter& reporter) {
  reporter.require(::ioctl(terminal, TIOCSCTTY, 0) == 0, Stage::terminal);
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  const pid_t command = ::fork();
  reporter.require(command >= 0, Stage::fork);
  if (command != 0) {
    ::setpgid(command, command);
    lead_session(command, all);
  }
  reporter.require(::setpgid(0, 0) == 0 && ::tcsetpgrp(terminal, ::getpid()) == 0, Stage::terminal);
}

}  // namespace

void become_command(const CommandLaunch& launch, const Reporter& reporter) noexcept {
  for (int number = 0; number < 3; ++number) {
    reporter.require(::dup2(launch.streams[number].number(), number) == number, Stage::streams);
  }
  reporter.require(::setsid() >= 0, Stage::terminal);
  if (launch.terminal >= 0) move_under_session_leader(launch.terminal, reporter);
  reporter.require(::chdir(launch.directory) == 0, Stage::directory);
  reporter.require(limit_processes(launch.process_limit), Stage::limits);
  reset_signals();

  // The write end closes at the exec. Until then the supervisor knows each exec to be its own.
  std::array<int, 2> launching{};
  reporter.require(::pipe2(launching.data(), O_CLOEXEC) == 0, Stage::streams);
  const int listener = install_listening_filter(launch.filter);
  reporter.require(listener >= 0, Stage::seccomp);
  reporter.require(send_message(reporter.socket(), {.kind = Message::Kind::listening, .job = reporter.job()},
                                {FdView(listener), FdView(launching[0])}),
                   Stage::seccomp);

  // execvp searches the PATH of the current environment.
  environ = launch.environment;
  ::execvp(launch.argv[0], launch.argv);
  reporter.give_up(Stage::exec);
}

}  // namespace remand
