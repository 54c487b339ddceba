// Init's life once the jail stands. It has no more rights than the workload.
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/clone.hpp"
#include "base/error.hpp"
#include "jail/command.hpp"
#include "jail/filter.hpp"
#include "jail/init.hpp"
#include "jail/network.hpp"
#include "jail/rename_repair.hpp"

namespace remand {
namespace {

using Kind = Message::Kind;

// Strings that each end in a NUL, as the pointers that exec wants.
std::vector<char*> pointers_into(std::string& words) {
  std::vector<char*> pointers;
  for (std::size_t at = 0; at < words.size(); at = words.find('\0', at) + 1) pointers.push_back(&words[at]);
  return pointers;
}

class Init {
 public:
  explicit Init(const InitBrief& brief) : brief_(brief) {}

  void serve() {
    sigset_t children;
    ::sigemptyset(&children);
    ::sigaddset(&children, SIGCHLD);
    ::sigprocmask(SIG_SETMASK, &children, nullptr);
    const Fd exits(::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK));
    Reporter(brief_.control).require(static_cast<bool>(exits), Stage::fork);
    std::array<pollfd, 3> watched{{{exits.number(), POLLIN, 0},
                                   {brief_.control.number(), POLLIN, 0},
                                   {brief_.network_channel.number(), POLLIN, 0}}};
    for (;;) {
      if (::poll(watched.data(), watched.size(), -1) <= 0) continue;
      if (watched[2].revents != 0 && !serve_socket_request(brief_.network_channel)) watched[2].fd = -1;
      signalfd_siginfo notice{};
      if (watched[0].revents != 0 && ::read(exits.number(), &notice, sizeof notice) > 0) reap();
      if (watched[1].revents != 0 && !obey()) return end_everything();
    }
  }

 private:
  struct Job {
    JobId id;
    bool has_terminal;
  };

  void tell(const Message& message) const { send_message(brief_.control, message); }

  bool obey() {
    Message request;
    Attachments attached;
    if (!receive_message(brief_.control, request, attached)) return false;
    switch (request.kind) {
      case Kind::launch:
        launch(request, attached);
        return true;
      case Kind::repair:
        repair(request, attached);
        return true;
      case Kind::signal:
        signal_job(request);
        return true;
      case Kind::signal_all:
        ::kill(-1, request.value);
        return true;
      default:
        return false;
    }
  }

  // True in the child.
  bool fork_job(const Job& job, FdView cgroup) {
    const pid_t child = cgroup ? fork_into(cgroup) : ::fork();
    if (child < 0) tell({.kind = Kind::fault, .job = job.id, .fault = {Stage::fork, 0, errno}});
    if (child > 0) jobs_.insert_or_assign(child, job);
    return child == 0;
  }

  // The words are the directory, the number of arguments, the arguments and the environment.
  void launch(const Message& request, const Attachments& attached) {
    std::string words = read_all(attached[0], "a command");
    std::vector<char*> pointers = pointers_into(words);
    const auto count = static_cast<std::ptrdiff_t>(parse_number(pointers.at(1)).value());
    pointers.insert(pointers.begin() + 2 + count, nullptr);
    pointers.push_back(nullptr);
    const CommandLaunch launch{
        pointers[0],   &pointers[2],          &pointers[3 + count], {attached[1], attached[2], attached[3]},
        request.value, brief_.command_filter, brief_.process_limit};
    if (fork_job({request.job, request.value >= 0}, attached[4]))
      become_command(launch, Reporter(brief_.control, request.job));
  }

  void repair(const Message& request, const Attachments& attached) {
    std::string words = read_all(attached[0], "a path");
    if (!fork_job({request.job, false}, attached[1])) return;
    try {
      if (::close_range(3, ~0U, 0) != 0 || !install_filter(brief_.profile)) ::_exit(1);
      for (const char* path : pointers_into(words)) make_renameable(path);
    } catch (const std::exception&) {
      ::_exit(1);
    }
    ::_exit(0);
  }

  void signal_job(const Message& request) const {
    for (const auto& [pid, job] : jobs_) {
      // A child that has only just been forked has no group of its own yet.
      if (job.id == request.job && ::kill(-pid, request.value) != 0) ::kill(pid, request.value);
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
      const auto job = jobs_.find(pid);
      if (job == jobs_.end()) continue;
      if (!WIFSTOPPED(status)) {
        tell({.kind = Kind::ended, .job = job->second.id, .value = status});
        jobs_.erase(job);
      } else if (job->second.has_terminal) {
        tell({.kind = Kind::stopped, .job = job->second.id});
      }
    }
  }

  // Exiting would kill them all too, but without counting what they used. One kill is enough: the
  // kernel lets no fork finish once its parent has a fatal signal pending.
  void end_everything() const {
    ::kill(-1, SIGKILL);
    while (::waitpid(-1, nullptr, __WALL) > 0 || errno == EINTR) {
    }
    rusage used{};
    ::getrusage(RUSAGE_CHILDREN, &used);
    const auto milliseconds = [](const timeval& time) {
      return static_cast<std::uint64_t>(time.tv_sec * 1000 + time.tv_usec / 1000);
    };
    tell({.kind = Kind::quiet,
          .cpu_ms = milliseconds(used.ru_utime) + milliseconds(used.ru_stime),
          .largest_resident_bytes = static_cast<std::uint64_t>(used.ru_maxrss) * 1024});
  }

  const InitBrief& brief_;
  std::map<pid_t, Job> jobs_;
};

}  // namespace

void serve_supervisor(const InitBrief& brief) noexcept {
  try {
    Init(brief).serve();
  } catch (const std::exception&) {
    ::_exit(125);
  }
  ::_exit(0);
}

}  // namespace remand
