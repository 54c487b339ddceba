// A sandbox's life: the rounds in which the supervisor waits, and the reasons to stop.
#include "supervisor/supervisor.hpp"

#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "base/system/process.hpp"
#include "base/system/signals.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

// A task that is over by then does not pay for a socket. A caller that comes earlier waits.
constexpr std::uint64_t task_listens_after_ms = 20;

}  // namespace

Supervisor::Supervisor(const Store& store, Blueprint blueprint, const Requester& requester,
                       std::optional<SandboxFolder> folder)
    : mounted_ns_(wall_clock_ns()),
      sandbox_(store, std::move(blueprint), requester, std::move(folder)),
      workload_(sandbox_),
      files_(store, sandbox_, workload_, mounted_ns_),
      commands_(sandbox_, workload_, files_),
      grants_(sandbox_, workload_),
      control_(sandbox_.folder().dir),
      context_(requester.context),
      started_ms_(elapsed_ms()),
      used_ms_(started_ms_),
      listen_at_ms_(started_ms_ + task_listens_after_ms) {
  if (!sandbox_.record().is_live()) return;
  listen();
  signals_ = listen_for_signals({SIGTERM, SIGINT, SIGHUP});
  block_signals({SIGPIPE});
  // Only now, so that a manifest that has failed to start is not the one that the next start must match.
  if (!requester.keeps_recorded_manifest) sandbox_.record_manifest();
}

Started Supervisor::describe() const {
  return {.sandbox = sandbox_.info(),
          .supervisor_pid = ::getpid(),
          .workspace = sandbox_.blueprint().plan.workspace,
          .notices = warnings_shown(sandbox_.blueprint(), Warning::Shown::always)};
}

void Supervisor::listen() {
  // Each command takes about ten. Init and the workload keep the caller's limit.
  raise_descriptor_limit();
  control_.open();
}

void Supervisor::listen_if_due(Waits& waits) {
  constexpr std::uint64_t retry_ms = 1000;
  try {
    if (!control_.is_open() && elapsed_ms() >= listen_at_ms_) listen();
  } catch (const Error&) {
    // A task needs no caller, so a full disk must not end it here.
    listen_at_ms_ = elapsed_ms() + retry_ms;
  }
  if (!control_.is_open()) waits.limit(left_of(listen_at_ms_, elapsed_ms()));
}

void Supervisor::serve() {
  ::malloc_trim(0);
  try {
    while (!ending_.has_ended()) {
      Waits waits;
      waits.add(signals_, [this](short) {
        stop_for("signal");
        ending_.exit.signal = next_signal(signals_);
      });
      check_lifetime(waits);
      check_folder(waits);
      poll_once(std::move(waits));
    }
    stop_commands("the sandbox was stopped");
  } catch (const Error& error) {
    ending_ = {};
    stop_for("failure", error.what());
  }
  Json answer = Done();
  try {
    halt();
    ending_.accounts = sandbox_.accounts();
    if (ending_.reason != spelling_of(StopReason::discard)) sandbox_.finish(ending_, true);
  } catch (const Error& error) {
    // The layers stay, for the next command to try again.
    answer = ErrorReply{ErrorInfo::of(error)};
  }
  hang_up(answer);
}

void Supervisor::poll_once(Waits waits) {
  listen_if_due(waits);
  control_.add_to(waits);
  commands_.add_to(waits);
  files_.add_to(waits);
  grants_.add_to(waits);
  workload_.poll_once(std::move(waits));
  note_breakers();

  std::vector<ClientConnection> speakers = control_.take_speakers();
  // First, so that a command that has ended has its checkpoint before the next request.
  commands_.settle();
  if (!speakers.empty()) used_ms_ = elapsed_ms();
  for (const ClientConnection& client : speakers) {
    if (!ending_.has_ended())
      control_.serve(client, [this](const Request& request, const auto& from) { dispatch(request, from); });
  }
  // A caller that has hung up is gone only now.
  speakers.clear();
  commands_.settle();
  files_.attend();
}

// The first reason stands.
void Supervisor::stop_for(std::string reason, std::optional<std::string> message) {
  if (ending_.has_ended()) return;
  ending_ = {.exit = {Outcome::stopped}, .reason = std::move(reason), .message = std::move(message)};
}

void Supervisor::stop_commands(const std::string& why) {
  control_.close();
  commands_.stop_all(why);
}

JailUsage Supervisor::halt() {
  control_.close();
  // A mount point in the private home would be kept as a file of the sandbox's.
  if (ending_.reason != "failure") grants_.end_mounts("stopped");
  files_.close();
  return sandbox_.halt();
}

void Supervisor::hang_up(const Json& answer_to_stop) {
  sandbox_.folder().unlock();
  if (stopper_) stopper_->send(answer_to_stop);
  const std::string cause = ending_.reason == "failure" ? cat(" (", ending_.message.value_or(""), ')') : "";
  control_.refuse_all(
      Error(code::stopped, cat("the sandbox has just been stopped", cause, "; `remand start` resumes it")));
}

// A sandbox is in use while a caller is connected, or while its background commands take a twentieth of a core.
void Supervisor::check_lifetime(Waits& waits) {
  const Limits& limits = sandbox_.blueprint().limits;
  const std::uint64_t now_ms = elapsed_ms();
  const std::uint64_t cpu_ms = workload_.watchdog().sandbox_cpu_ms();
  const bool is_overdue = now_ms - used_ms_ >= limits.idle_ms;
  if (control_.has_clients() || (is_overdue && workload_.is_busy() && cpu_ms - cpu_at_use_ms_ > limits.idle_ms / 20)) {
    used_ms_ = now_ms;
    cpu_at_use_ms_ = cpu_ms;
  }
  const auto check = [&](const std::string& budget, std::uint64_t limit_ms, std::uint64_t used_ms) {
    waits.limit(left_of(limit_ms, used_ms));
    if (used_ms < limit_ms || ending_.has_ended()) return;
    sandbox_.log_overrun({budget, format_duration(limit_ms), format_duration(used_ms)});
    stop_for(budget);
    ending_.exit.budget = budget;
  };
  check("idle", limits.idle_ms, now_ms - used_ms_);
  if (limits.lifetime_ms) check("lifetime", *limits.lifetime_ms, now_ms - started_ms_);
}

// Once its folder is deleted, no caller can reach the sandbox, not even to stop it. This looks now and then, because a
// user has only 128 inotify instances.
void Supervisor::check_folder(Waits& waits) {
  constexpr std::uint64_t interval_ms = 2000;
  if (elapsed_ms() - folder_checked_ms_ >= interval_ms) {
    folder_checked_ms_ = elapsed_ms();
    if (!sandbox_.folder().dir.status_of(record_file_name)) {
      ending_ = {};
      stop_for(std::string(spelling_of(StopReason::discard)));
    }
  }
  waits.limit(ending_.has_ended() ? 0 : left_of(interval_ms, elapsed_ms() - folder_checked_ms_));
}

// A mount stays with the folder that it was made of, so only a new start shows the one that has taken its name.
void Supervisor::require_present_folders() {
  for (const Grant& grant : sandbox_.blueprint().plan.grants) {
    const HostPath& source = grant.source;
    Status now{};
    if (grant.reason != Grant::Reason::declared || !S_ISDIR(source.mode) || source.inode == 0 ||
        ::stat(source.path.c_str(), &now) != 0 || now.st_ino == source.inode)
      continue;
    const std::string cause = cat("the host has replaced the folder ", printable(source.path));
    if (!sandbox_.record().is_live()) fail(code::busy, cause, ", and this task still has the old one");
    stop_for("replaced", cause);
    fail(code::stopped, "the sandbox has been stopped, because ", cause, ". `remand start --id ", sandbox_.folder().id,
         "` resumes it there, with its changes");
  }
}

void Supervisor::note_breakers() {
  const auto& reason = workload_.stop_reason();
  if (reason) stop_for("breaker", reason);
  const bool has_tripped = reason || (sandbox_.enforcer() != nullptr && sandbox_.enforcer()->has_tripped());
  if (std::exchange(has_tripped_, has_tripped) == has_tripped) return;
  const Dir& folder = sandbox_.folder().dir;
  has_tripped ? folder.replace(tripped_file_name, "") : folder.remove_tree(tripped_file_name);
}

}  // namespace remand
