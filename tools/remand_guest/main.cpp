// remand-guest: the first process on a guest kernel. To the supervisor it is what init and the reapers are in a jail.
// For a microVM it also boots the machine, and is the relay on either side of it.
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/system/signals.hpp"
#include "remand_guest/command.hpp"
#include "remand_guest/groups.hpp"
#include "remand_guest/identity.hpp"
#include "remand_guest/inspection.hpp"
#include "remand_guest/preload.hpp"
#include "remand_guest/vm/machine.hpp"
#include "remand_guest/vm/relays.hpp"

namespace remand {
namespace {

using Kind = Message::Kind;

class GuestInit {
 public:
  GuestInit(std::string preload, bool is_machine)
      : terms_{.preload = std::move(preload), .owner = is_machine ? machine_workload_id : 0}, is_machine_(is_machine) {
    terms_.filter.resize(BPF_MAXINSNS);
    if (::recv(questions_.number(), &terms_.config, sizeof terms_.config, 0) != sizeof terms_.config ||
        terms_.config.version != guest_protocol_version)
      fail(code::setup_failed, "remand-guest is not of the same release as remand");
    const ssize_t size =
        ::recv(questions_.number(), terms_.filter.data(), terms_.filter.size() * sizeof terms_.filter[0], 0);
    terms_.filter.resize(std::max<ssize_t>(size, 0) / sizeof terms_.filter[0]);
    if (!guest_proc()) fail_errno("cannot open the guest's /proc");
    if (is_machine) memory_.emplace();
  }

  void serve() {
    // Each child starts with them all blocked, so none is lost or fatal before it is ready.
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    const Fd exits = listen_for_signals({SIGCHLD});
    tell({.kind = Kind::ready});

    std::array<pollfd, 3> watched{
        {{exits.number(), POLLIN, 0}, {commands_.number(), POLLIN, 0}, {questions_.number(), POLLIN, 0}}};
    for (;;) {
      // A fork can slip past one round of kills.
      const bool is_killing =
          std::any_of(jobs_.begin(), jobs_.end(), [](const auto& job) { return job.second.is_killed; });
      if (::poll(watched.data(), watched.size(), is_killing ? 10 : -1) < 0) continue;
      if (watched[0].revents != 0) next_signal(exits);
      if (watched[0].revents != 0 || is_killing) reap();
      if ((watched[1].revents != 0 && !obey()) || (watched[2].revents != 0 && !answer())) return;
    }
  }

 private:
  struct Job {
    Job(const Hierarchies& hierarchies, JobId id, std::uint64_t most_threads) : group(hierarchies, id, most_threads) {}

    JobGroup group;
    Fd channel;
    pid_t first = 0;
    std::optional<int> status;
    bool is_killed = false;
    bool has_outlived_first = false;
  };

  void tell(const Message& message) const { send_message(commands_, message); }

  bool obey() {
    Message request;
    Attachments attached;
    if (!receive_message(commands_, request, attached)) return false;
    if (request.kind == Kind::prepare) {
      prepare(request.job, std::move(attached[0]));
    } else if (request.kind == Kind::signal) {
      signal_job(request);
    } else if (request.kind == Kind::signal_all) {
      ::kill(-1, request.value);
    } else if (request.kind == Kind::echo) {
      tell(request);
    }
    return true;
  }

  void prepare(JobId id, Fd channel) {
    Job& job = jobs_.try_emplace(id, hierarchies_, id, terms_.config.most_threads).first->second;
    job.channel = std::move(channel);
    job.first = ::fork();
    if (job.first == 0) {
      const Reporter reporter(job.channel, id);
      const Message news{.kind = Kind::listening,
                         .job = id,
                         .process = ::getpid(),
                         .parent = static_cast<int>(ancestor_of_job(id, terms_.config.is_live != 0))};
      reporter.require(job.group.admit(0) && send_message(job.channel, news), Stage::limits);
      become_guest_command(terms_, reporter);
    }
    if (job.first > 0) return;
    tell({.kind = Kind::fault, .job = id, .fault = {Stage::fork, 0, errno}});
    jobs_.erase(id);
  }

  void signal_job(const Message& request) {
    const auto found = jobs_.find(request.job);
    if (found == jobs_.end()) return;
    Job& job = found->second;
    job.is_killed = job.is_killed || (request.value == SIGKILL && request.process == 0);
    // A child that has only just been forked has no group of its own yet.
    if (::kill(-job.first, request.value) != 0 && !job.status) ::kill(job.first, request.value);
  }

  void handle_of(JobId id, Job& job, int status) {
    const bool has_ended = !WIFSTOPPED(status);
    if (has_ended) job.status = status;
    // The supervisor hears of a killed job once all of it is dead.
    if (job.is_killed) return;
    job.has_outlived_first = has_ended && job.group.threads() != 0;
    hand_files_over();
    send_message(job.channel, {.kind = has_ended ? Kind::ended : Kind::stopped,
                               .job = id,
                               .value = status,
                               .process = job.first,
                               .has_survivors = job.has_outlived_first});
  }

  // The last process of a job is init's child when it ends, so a job never empties unnoticed.
  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
      for (auto& [id, job] : jobs_) {
        if (job.first == pid && !job.status) handle_of(id, job, status);
      }
    }
    for (auto at = jobs_.begin(); at != jobs_.end();) {
      const Job& job = at->second;
      for (const pid_t pid : job.is_killed ? job.group.processes() : std::vector<pid_t>()) ::kill(pid, SIGKILL);
      if (!job.status || job.group.threads() != 0) {
        ++at;
        continue;
      }
      if (job.is_killed || job.has_outlived_first) hand_files_over();
      tell({.kind = Kind::ended, .job = at->first, .value = *job.status});
      if (memory_ && job.is_killed) memory_->forget_kills();
      retired_cpu_us_ += job.group.cpu_us();
      at = jobs_.erase(at);
    }
  }

  void take_census(Numbers& answer) {
    answer.insert(answer.end(), {retired_cpu_us_, memory_ ? memory_->read() : 0});
    for (const auto& [id, job] : jobs_) {
      const std::uint64_t cpu_us = job.group.cpu_us();
      answer[1] += cpu_us;
      // Memory and writes need dividing only between commands, and there is always one job that waits.
      const bool divides = jobs_.size() > 1;
      answer.insert(answer.end(), {id, cpu_us, job.group.threads(), divides ? job.group.resident_bytes() : 0,
                                   divides ? job.group.written_bytes() : 0});
    }
  }

  std::vector<pid_t> all_processes() const {
    std::vector<pid_t> all;
    for (const auto& [id, job] : jobs_) {
      for (const pid_t pid : job.group.processes()) all.push_back(pid);
    }
    return all;
  }

  // Before the supervisor looks at the files. gVisor maps the host's own pages, and so keeps no writes.
  void hand_files_over() const {
    if (is_machine_) return flush_mappings(all_processes());
    if (terms_.config.is_live != 0) close_unused_files();
  }

  bool answer() {
    const Numbers question = receive_numbers(questions_);
    if (question.empty()) return false;
    Numbers answer{question[0]};
    switch (static_cast<GuestQuestion>(question[0])) {
      case GuestQuestion::census:
        take_census(answer);
        break;
      case GuestQuestion::owners: {
        const auto sockets = sockets_at_port(question.at(1) == IPPROTO_UDP ? "udp" : "tcp", question.at(2));
        for (const auto& [id, job] : jobs_) {
          if (holds_any(job.group, sockets)) answer.push_back(id);
        }
        break;
      }
      case GuestQuestion::pause:
        paused_ = stop_in_order([this] { return all_processes(); });
        hand_files_over();
        break;
      case GuestQuestion::flush:
        hand_files_over();
        break;
      case GuestQuestion::resume:
        for (; !paused_.empty(); paused_.pop_back()) ::kill(paused_.back(), SIGCONT);
        break;
    }
    return send_numbers(questions_, answer);
  }

  FdView commands_ = standard_input;
  FdView questions_ = standard_output;
  CommandTerms terms_;
  bool is_machine_;
  Hierarchies hierarchies_;
  std::map<JobId, Job> jobs_;
  std::uint64_t retired_cpu_us_ = 0;
  std::vector<pid_t> paused_;
  std::optional<MemoryMeter> memory_;
};

}  // namespace
}  // namespace remand

int main(int count, char** arguments) try {
  using namespace remand;
  const std::string_view role = count == 2 ? arguments[1] : "";
  if (role == relay_role) relay_on_host();
  if (::getpid() != 1) fail(code::usage, "this is a part of remand, which starts it on a guest kernel");
  const bool is_machine = role == machine_role;
  if (is_machine) boot_machine();
  std::string preload = install_preload_if_needed();
  leave_workloads_id(preload);
  GuestInit(std::move(preload), is_machine).serve();
  return 0;
} catch (const std::exception& error) {
  remand::try_write_all(remand::standard_error, remand::cat("remand-guest: ", error.what(), '\n'));
  return 125;
}
