#include "supervisor/job.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <map>

#include "base/path.hpp"
#include "base/units.hpp"
#include "intercept/inside_paths.hpp"
#include "manifest/values.hpp"

namespace remand {
namespace {

Strings environment_for(Sandbox& sandbox, const CommandSpec& spec, std::optional<CommandNumber> number) {
  Strings environment = sandbox.blueprint().plan.environment;
  Strings more = sandbox.network().variables(number);
  more.insert(more.end(), spec.environment.begin(), spec.environment.end());
  const auto name_in = [](const std::string& variable) { return variable.substr(0, variable.find('=')); };
  std::map<std::string, std::string> latest;
  for (std::string& variable : more) latest[name_in(variable)].swap(variable);
  std::erase_if(environment, [&](const std::string& earlier) { return latest.contains(name_in(earlier)); });
  for (auto& [name, variable] : latest) environment.push_back(std::move(variable));
  return environment;
}

// Finds the program as execvp will.
Action action_of(Sandbox& sandbox, const CommandSpec& spec) {
  const std::string& name = spec.argv.at(0);
  std::string search = "/bin:/usr/bin";
  for (const Strings* variables : {&sandbox.blueprint().plan.environment, &spec.environment}) {
    for (const std::string& variable : *variables) {
      if (variable.starts_with("PATH=")) search = variable.substr(5);
    }
  }
  std::string path = name;
  for (const std::string_view folder : split(contains(name, "/") ? std::string_view() : search, ':')) {
    path = join_path(folder, name);
    if (!path.starts_with('/')) path = join_path(spec.directory, path);
    if (is_program(sandbox.jail().root(), path)) break;
  }
  return Action::exec(spec.argv, normalise_path(path), exact_path(sandbox.jail().root(), path).value_or(""),
                      normalise_path(spec.directory));
}

std::string_view advice_on_missing(const std::string& program) {
  if (contains(program, " ")) return ". A line for the shell goes after -c, in place of --";
  // The kernel gives the same ENOENT for a script whose interpreter is missing.
  if (contains(program, "/")) return ". Check the path, and a script's #! line, which must not end in CRLF";
  return ". Check that it is installed and was on PATH when the sandbox started. A shell's builtin, such as cd, needs "
         "-c";
}

}  // namespace

Job::Job(Sandbox& sandbox, Watchdog& watchdog, bool has_reaper)
    : sandbox_(sandbox), watchdog_(watchdog), has_reaper_(has_reaper) {
  if (SandboxCgroup* parent = sandbox.cgroup()) watched_.cgroup = &cgroup_.emplace(*parent);
  prepared_ = sandbox.jail().prepare(sandbox.job_traits(has_reaper), cgroup_ ? cgroup_->fd() : FdView());
}

Job::~Job() { watchdog_.release(watched_); }

void Job::launch(CommandSpec spec, const std::array<FdView, 3>& streams, int terminal,
                 std::optional<CommandNumber> number, const Json& notes) {
  const Plan& plan = sandbox_.blueprint().plan;
  const bool is_disk_full = watchdog_.is_disk_full();
  watched_.can_only_shrink = spec.is_file_operation && contains({"rm", "read", "ls", "stat"}, spec.argv.at(0));
  if (is_disk_full && watchdog_.is_disk_exhausted() && !watched_.can_only_shrink)
    fail(code::setup_failed, "the sandbox is over its disk budget, and its commands have gone on adding to it. ",
         "Make room with `remand rewind` or `remand fs rm`");
  result_.found_disk_full = is_disk_full;
  spec_ = std::move(spec);
  number_ = number;
  if (!spec_.directory.starts_with('/')) spec_.directory = join_path(plan.directory, spec_.directory);
  // So that the command can open /dev/stdout.
  for (const FdView stream : plan.host_ids.user == ::geteuid() ? std::span<const FdView>() : streams) {
    if (::fchown(stream.number(), plan.host_ids.user, plan.host_ids.group) != 0)
      fail_errno("cannot hand a stream to the sandbox");
  }
  if (number) tag_.set("command", *number);
  sandbox_.audit().record(spec_.is_file_operation ? "fs" : "exec", Json::object()
                                                                       .set_byte_list("argv", spec_.argv)
                                                                       .set_bytes("cwd", spec_.directory)
                                                                       .set("by", "caller")
                                                                       .merge(tag_)
                                                                       .merge(notes));
  has_terminal_ = terminal >= 0;
  started_ms_ = elapsed_ms();
  if (has_terminal_ && plan.has_guest) screen_.emplace(streams, terminal);
  prepared_.launch(
      {spec_.directory, spec_.argv, environment_for(sandbox_, spec_, number), spec_.is_file_operation, is_disk_full},
      streams, terminal);
  watchdog_.admit(watched_);
}

std::optional<std::uint64_t> Job::wall_limit_ms() const {
  const auto& budget = sandbox_.blueprint().limits.wall_ms;
  if (!is_launched() || is_killed_ || is_gone_ || (has_ended_ && !lingers_)) return std::nullopt;
  if ((has_ended_ && !spec_.waits_until_idle) || !spec_.timeout_ms) return budget;
  return std::min(*spec_.timeout_ms, budget.value_or(UINT64_MAX));
}

void Job::add_to(Waits& waits) {
  if (interceptor_) {
    waits.add(interceptor_->listener(), [this](short events) {
      if ((events & POLLIN) != 0) exceed(interceptor_->serve());
      // No process uses the filter any more.
      if ((events & POLLHUP) == 0) return;
      named_paths_.assign(interceptor_->named_paths().begin(), interceptor_->named_paths().end());
      interceptor_.reset();
    });
  }
  if (screen_) {
    screen_->update(prepared_.channel);
    waits.limit(100);
  }
  waits.add(prepared_.channel, [this](short) { handle_channel(); });
  if (const auto limit = wall_limit_ms()) waits.limit(left_of(*limit, elapsed_ms() - started_ms_.value_or(0)));
}

void Job::check_budgets() {
  const std::uint64_t used = elapsed_ms() - started_ms_.value_or(0);
  if (const auto limit = wall_limit_ms(); limit && used >= *limit) {
    const bool is_timeout = limit != sandbox_.blueprint().limits.wall_ms;
    const bool is_lifetime = !is_timeout && limit != sandbox_.blueprint().manifest.budgets.wall_ms;
    exceed(Overrun{is_lifetime ? "lifetime" : "wall", format_duration(*limit), format_duration(used),
                   is_timeout ? "Give it a longer --timeout" : ""});
  }
  exceed(watched_.overrun);
}

void Job::exceed(std::optional<Overrun> overrun) {
  if (!overrun || result_.overrun) return;
  result_.overrun = std::move(overrun);
  if (!has_ended_) wall_ms_ = elapsed_ms() - started_ms_.value_or(0);
  kill();
}

void Job::kill() {
  if (is_gone_ || std::exchange(is_killed_, true)) return;
  watched_.killed_ms = elapsed_ms();
  if (cgroup_) cgroup_->kill();
  sandbox_.jail().signal(prepared_.id, SIGKILL);
}

void Job::signal(int number) {
  if (spec_.waits_until_idle && lingers() &&
      (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)) {
    // What is left may be in any process group.
    result_.signal = number;
    return kill();
  }
  if (process_ == 0) return early_signals_.push_back(number);
  if (!is_gone_) sandbox_.jail().signal(prepared_.id, number, process_);
}

void Job::handle_channel() {
  Message message;
  Attachments attached;
  if (!prepared_.channel) return;
  if (!receive_message(prepared_.channel, message, attached)) return prepared_.channel.close();
  if (message.kind != Message::Kind::listening) return handle(message);
  if (process_ != 0) return;
  process_ = message.process;
  watched_.ancestor = message.parent;
  if (sandbox_.guest() == nullptr)
    interceptor_.emplace(
        std::move(attached[0]), std::move(attached[1]),
        Interceptor::Context{sandbox_.blueprint(), sandbox_.jail(), sandbox_.audit(), watchdog_,
                             cgroup_ ? cgroup_->fd() : FdView(), tag_, sandbox_.network(), sandbox_.enforcer(),
                             sandbox_.trace(), result_.denial, [this] { return action_of(sandbox_, spec_); }});
  for (const int number : std::exchange(early_signals_, {})) signal(number);
}

bool Job::began_with(std::uint64_t process) {
  // It has said who it is before it could exec.
  if (process_ == 0 && prepared_.channel && is_readable(prepared_.channel)) handle_channel();
  return process_ != 0 && process == static_cast<std::uint64_t>(process_);
}

void Job::log_guest_exec(ExecRecord record) {
  constexpr std::size_t most_paths = 64;
  // The command itself is in the log already.
  if (!std::exchange(has_guest_exec_, true)) return;
  const Strings& argv = record.argv;
  for (std::size_t at = 1; at < std::min(argv.size(), most_paths); ++at) {
    for (const std::string& path : paths_in(std::string_view(argv[at]).substr(0, PATH_MAX))) {
      named_paths_.push_back(path.starts_with('/') ? path : join_path(record.directory, path));
      if (named_paths_.size() > most_paths) named_paths_.erase(named_paths_.begin());
    }
  }
  record.command = number_;
  sandbox_.audit().record("exec", record);
}

void Job::handle_init(const Message& message) {
  if (message.job != prepared_.id) {
    if (interceptor_) interceptor_->job_ended(message.job);
    return;
  }
  // What the command and its reaper said came first.
  while (prepared_.channel && is_readable(prepared_.channel)) handle_channel();
  is_gone_ = message.kind != Message::Kind::stopped;
  handle(message);
}

void Job::handle(const Message& message) {
  if (has_ended_) return;
  if (message.kind == Message::Kind::fault) return handle_fault(message.fault);
  if (message.kind == Message::Kind::ended) {
    lingers_ = message.has_survivors;
    kept_usage_ = {message.cpu_ms, message.largest_resident_bytes};
    return end(message.value);
  }
  // Another command can stop a process that is still waiting for its command.
  if (interceptor_ ? interceptor_->is_launching() : sandbox_.guest() == nullptr)
    return sandbox_.jail().signal(prepared_.id, SIGCONT, message.process);
  is_stopped_ = has_terminal_ && !watchdog_.has_stopped_workload();
}

void Job::find_missed_paths() {
  if (interceptor_) named_paths_.assign(interceptor_->named_paths().begin(), interceptor_->named_paths().end());
  for (std::size_t at = 0; at < std::min<std::size_t>(spec_.argv.size(), 64); ++at) {
    for (const std::string& path : paths_in(spec_.argv[at]))
      named_paths_.push_back(path.starts_with('/') ? path : join_path(spec_.directory, path));
  }
  for (const std::string& path : std::exchange(named_paths_, {})) {
    if (is_surely_absent(sandbox_.jail().root(), normalise_path(path)))
      add_once(result_.missed_paths, normalise_path(path));
  }
}

void Job::deny(const std::string& reason) {
  if (!has_ended_) result_.denial = reason;
  kill();
}

void Job::end(int wait_status) {
  has_ended_ = true;
  screen_.reset();
  if (!is_launched()) return;
  wall_ms_ = elapsed_ms() - started_ms_.value_or(0);
  if (WIFSIGNALED(wait_status)) result_.signal = WTERMSIG(wait_status);
  result_.status = WEXITSTATUS(wait_status);
  if (result_.signal == SIGSYS)
    sandbox_.network().denials().add({"syscall", "32-bit", "no profile allows a system call of another architecture"},
                                     number_);
  // A shell passes the signal of its last command on as a status.
  if (result_.found_disk_full && !result_.overrun && (result_.signal == SIGXFSZ || result_.status == 128 + SIGXFSZ)) {
    result_.overrun = {"disk", format_size(sandbox_.blueprint().limits.disk_bytes.value_or(0)), "all of it already",
                       "Delete files, or rewind, before a command that writes"};
  }
  if (result_.status != 0 && !is_killed_ && !result_.denial) find_missed_paths();
  // A command that a budget has killed, or has refused a fork, seems to end by itself.
  if (!result_.overrun) watchdog_.check_at_end(watched_, wait_status == 0);
  exceed(watched_.overrun);
}

void Job::handle_fault(const Fault& fault) {
  const bool is_missing = fault.error == ENOENT || fault.error == ENOTDIR;
  end(W_EXITCODE(is_missing ? 127 : 126, 0));
  if (fault.stage == Stage::exec) {
    result_.exec_error =
        cat(printable(spec_.argv.at(0)), ": ", is_missing ? "not found in the sandbox" : std::strerror(fault.error),
            is_missing ? advice_on_missing(spec_.argv[0]) : "");
  } else if (fault.stage == Stage::directory) {
    result_.failure.emplace(code::setup_failed, cat("cannot enter the working directory ", printable(spec_.directory),
                                                    ": ", std::strerror(fault.error)));
  } else if (!result_.overrun) {
    // Otherwise a budget was too small for any process.
    result_.failure = sandbox_.jail().error_of(fault);
  }
}

void Job::log_overrun() {
  if (result_.overrun && !std::exchange(has_logged_overrun_, true)) sandbox_.log_overrun(*result_.overrun, number_);
}

void Job::conclude(const JailUsage& reaped) {
  Usage& usage = result_.usage = watchdog_.usage(watched_);
  usage.wall_ms = wall_ms_;
  // The watchdog only samples, and a kernel before 5.19 keeps no peak for a cgroup.
  if (!cgroup_ || usage.peak_memory_bytes == 0) {
    usage.cpu_ms = std::max({usage.cpu_ms, reaped.cpu_ms, kept_usage_.cpu_ms});
    usage.peak_memory_bytes =
        std::max({usage.peak_memory_bytes, reaped.largest_resident_bytes, kept_usage_.largest_resident_bytes});
  }
  usage.peak_processes = std::max<std::uint64_t>(usage.peak_processes, 1);
  log_overrun();
  sandbox_.audit().record("exit", Json(result_.exit()).set("wall_ms", wall_ms_).merge(tag_));
}

}  // namespace remand
