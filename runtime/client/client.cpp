#include "client/client.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "audit/keys.hpp"
#include "base/system/process.hpp"
#include "base/system/spawning.hpp"
#include "base/units.hpp"
#include "manifest/load.hpp"
#include "manifest/trust.hpp"
#include "store/live_state.hpp"
#include "streams/spool.hpp"

namespace remand {
namespace {

std::string why_not_running(const SandboxFolder& folder) {
  const SandboxRecord record = folder.record();
  const Ending ending = folder.ending();
  if (!record.is_live() && !record.imported)
    return cat("the task ", folder.id, " has ended; `remand start --id ", folder.id, "` reopens it with its changes");
  return cat(
      "sandbox ", printable(record.key.value_or(folder.id)),
      !ending.has_ended()  ? " is not running"
      : ending.exit.budget ? cat(" was stopped by its ", *ending.exit.budget, " budget")
                           : " is stopped",
      ending.reason == "failure" || ending.reason == "replaced" ? cat(" (", ending.message.value_or(""), ')') : "",
      record.imported ? ", and was imported only for review"
                      : cat("; `remand start --id ", folder.id, "` resumes it with its files"));
}

// Landlock's rules, the layers and the filter are fixed when a jail is made.
void restart_with(const request::Grant& grant, StartRequest start, const SandboxRecord& record,
                  const SandboxState& state) {
  if (!record.is_live())
    fail(code::busy, "this grant takes a restart, which would end the task's command. Once the task has ended, ",
         "`remand start --id ", record.id, "` reopens it, and the grant can be given");
  if (state.is_busy) fail(code::busy, "this grant takes a restart, and commands are running; end them first");
  if (state.has_tripped)
    fail(code::busy,
         "this grant takes a restart, which would undo a breaker; stop the sandbox and start it again first");
  adopt_recorded_files(start.manifest, record, start.store);
  auto& lifetime_ms = start.manifest.budgets.lifetime_ms;
  if (state.lifetime_left_ms && grant.fragment["budgets"].find("lifetime") == nullptr)
    lifetime_ms = std::max<std::uint64_t>(*state.lifetime_left_ms, 1);
  if (grant.for_ms) lifetime_ms = std::min(*grant.for_ms, lifetime_ms.value_or(UINT64_MAX));
  start.requester = {.owner = record.owner,
                     .about = grant.about,
                     .directory = current_directory(),
                     .key = record.key,
                     .context = state.context,
                     .traces = state.traces,
                     .keeps_recorded_manifest = true,
                     .notes = Json::object({{"grant", grant.fragment}})};
  start.on_mismatch = StartRequest::Mismatch::adopt;
  if (state.signing_key) ::setenv(signing_key_variable, state.signing_key->c_str(), 1);
  start_sandbox(std::move(start));
}

}  // namespace

void adopt_recorded_files(Manifest& manifest, const SandboxRecord& record, const Store& store,
                          const Strings& pinned_digests) {
  Strings vouched;
  for (const RecordedFile& file : record.manifest_files) vouched.push_back(file.sha256);
  manifest.workspace.is_named_by_file = true;
  require_trust(manifest, store.path(), "/", pinned_digests, vouched);
  for (const RecordedFile& file : record.manifest_files) manifest.files.push_back({file.path, file.path, file.sha256});
}

Channel Client::connect() const {
  Channel channel = await_supervisor(folder_);
  if (!channel) fail(code::stopped, why_not_running(folder_));
  channel.while_waiting(heartbeat_);
  return channel;
}

// Empty, with the lock taken, when it is not running. It may be on its way up or down.
Channel Client::connect_or_lock() const {
  for (;;) {
    if (Channel channel = connect_to_supervisor(folder_.dir)) return channel;
    if (folder_.try_lock()) return {};
  }
}

Checkpointed Client::checkpoint(const request::Checkpoint& request) const {
  if (request.name && (request.name->empty() || parse_number(*request.name)))
    fail(code::usage, "a checkpoint's name cannot be empty or a number, since each has a number already");
  Checkpointed made = ask(request);
  sync_history(folder_.dir);
  return made;
}

Fd Client::open_input(const request::OpenInput& request) const {
  Channel channel = connect();
  channel.call(request);
  return std::move(channel.take_descriptors().at(0));
}

std::vector<ProcessRecord> Client::processes() const {
  std::vector<ProcessRecord> all;
  try {
    all = ask(request::ListProcesses()).foreground;
  } catch (const Error& error) {
    if (!is_end_of_supervisor(error)) throw;
  }
  for (const CommandNumber pid : spooled_pids(folder_.dir)) {
    if (read_spool_record(folder_.dir, pid)) all.push_back(process(pid));
  }
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.pid < b.pid; });
  return all;
}

// A supervisor writes each last record before it lets go of its lock.
ProcessRecord Client::process(CommandNumber pid) const {
  ProcessRecord record = require_spool_record(folder_.dir, pid);
  if (!record.is_running || folder_.is_locked_by_another()) return record;
  record = require_spool_record(folder_.dir, pid);
  if (record.is_running) record.interrupt();
  return record;
}

ProcessRecord Client::await_process(CommandNumber pid, std::uint64_t timeout_ms,
                                    const std::function<bool(const ProcessRecord&)>& is_awaited) const {
  const std::uint64_t began_ms = elapsed_ms();
  for (unsigned pause_ms = 1;; pause_ms = std::min(pause_ms + 1, 25U)) {
    ProcessRecord record = process(pid);
    if (elapsed_ms() - began_ms >= timeout_ms || is_awaited(record)) return record;
    if (heartbeat_) heartbeat_();
    ::usleep(pause_ms * 1000);
  }
}

bool Client::grant(const Caller& caller, const Store& store, request::Grant request,
                   const std::optional<ManifestFile>& file) const {
  const SandboxState state = ask(request::DescribeState());
  request.home = caller.home;
  ManifestRequest loading{.overrides = {{"the recorded manifest", state.manifest}},
                          .current_directory = request.directory,
                          .home = caller.home,
                          .directory = folder_.record().directory,
                          .default_budgets = default_budgets};
  if (file) {
    const Manifest current = load_manifest(loading);
    require_trust({.workspace = {current.workspace.path}, .mounts = current.mounts, .files = {*file}}, store.path(),
                  "/", {});
  }
  loading.overrides.push_back({request.origin, request.fragment});
  Manifest wider = load_manifest(loading);
  if (request.needs_restart()) {
    restart_with(request, {caller, store, {}, std::move(wider)}, folder_.record(), state);
    return true;
  }
  if (request.fragment.find("secrets") != nullptr) request.environment = own_environment();
  ask(request);
  return false;
}

bool Client::stop(const request::Stop& request) const { return ask_or_lock(request).has_value(); }

void Client::catch_up_history() const {
  if (folder_.ending().has_ended() && !folder_.record().is_live() && !folder_.has_history())
    fail(code::usage, "sandbox ", folder_.id, " has no checkpoints, because it is a task that has ended",
         folder_.record().imported ? "" : cat("; `remand start --id ", folder_.id, "` reopens it"));
  if (ask_or_lock(request::CatchUp())) return;
  end_interrupted(folder_);
  rebase_history(folder_);
}

}  // namespace remand
