// Bringing a sandbox up: as a task, or as a live one that is new, recovered, reopened or cloned.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "audit/keys.hpp"
#include "base/digest.hpp"
#include "blueprint/tier.hpp"
#include "client/client.hpp"
#include "client/images.hpp"
#include "client/manifest_differences.hpp"
#include "store/trash.hpp"
#include "supervisor/supervisor.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

void detach_from_caller() {
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  // A caller that reads these to their end would otherwise wait for as long as the sandbox lives.
  for (int stream = 0; stream < 3; ++stream) {
    if (!null || ::dup2(null.number(), stream) != stream) fail_errno("cannot let go of the caller's streams");
  }
  if (::chdir("/") != 0) fail_errno("cannot leave the caller's directory");
}

[[noreturn]] void become_supervisor(const StartRequest& request, Blueprint blueprint, SandboxFolder folder,
                                    Channel starter) noexcept {
  try {
    std::array kept{folder.dir.number(), starter.fd().number()};
    if (!close_all_except(kept)) fail_errno("cannot close the caller's descriptors");
    Supervisor supervisor(request.store, std::move(blueprint), request.requester, std::move(folder));
    detach_from_caller();
    starter.send(supervisor.describe());
    starter = {};
    supervisor.serve();
    empty_trash(request.store);
  } catch (const std::exception& error) {
    starter.refuse(error);
  }
  ::_exit(0);
}

// The supervisor shares the folder's lock, and keeps it when this process lets go of its descriptor.
Started launch_supervisor(StartRequest& request, Blueprint blueprint, SandboxFolder& folder, StartOutcome outcome) {
  request.requester.notes.set("outcome", spelling_of(outcome));
  remove_layers(folder);
  folder.save(Ending());
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket");
  Channel own_end{Fd(ends[0])};
  Channel its_end{Fd(ends[1])};
  // Twice, so that a caller that lives on has no child to wait for, and no terminal can become the supervisor's.
  const pid_t child = ::fork();
  if (child < 0) fail_errno("cannot start the supervisor");
  if (child == 0) {
    const pid_t supervisor = ::setsid() >= 0 ? ::fork() : -1;
    if (supervisor == 0) become_supervisor(request, std::move(blueprint), std::move(folder), std::move(its_end));
    if (supervisor < 0) its_end.refuse(Error(code::system, cat("cannot start the supervisor: ", std::strerror(errno))));
    ::_exit(0);
  }
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  its_end = {};
  auto started = own_end.await<Started>();
  started.outcome = outcome;
  return started;
}

// Takes the request's manifest.
Blueprint blueprint_for(StartRequest& request, const std::string& live_id) {
  request.manifest.owner = request.requester.owner;
  return make_blueprint(std::move(request.manifest), request.caller, request.store, live_id);
}

Started create(StartRequest request, const KeyLock& key,
               const std::function<void(const SandboxFolder&, SandboxRecord&)>& fill) {
  const Store& store = request.store;
  Requester& requester = request.requester;
  const ImageLease image = prepare_image(request);
  Blueprint blueprint = blueprint_for(request, random_hex(6));
  SandboxFolder folder = store.create(blueprint.id);
  try {
    SandboxRecord record = make_record(blueprint, requester);
    if (fill) fill(folder, record);
    folder.save(record);
    key.assign(folder.id);
    list_sandbox(store, blueprint, requester);
    if (!request.stays_stopped) return launch_supervisor(request, std::move(blueprint), folder, StartOutcome::created);
    AuditLog audit(folder.dir, folder.id);
    audit.record("start", describe_start(blueprint, requester).set("outcome", spelling_of(StartOutcome::created)));
    end_unattended(folder, audit, Outcome::stopped);
    return {.sandbox = {.id = folder.id, .key = record.key, .audit = {.head = audit.head()}},
            .outcome = StartOutcome::created,
            .workspace = blueprint.plan.workspace};
  } catch (const Error&) {
    store.remove(folder);
    key.remove();
    throw;
  }
}

// Throws unless the start may go on with them.
Strings accepted_differences(const StartRequest& request, const SandboxRecord& record) {
  const std::string name = printable(record.key.value_or(record.id));
  // What a workload wrote on a kernel of its own would run on the host's.
  if (const Tier& tier = tier_named(record.outline().isolation); request.manifest.isolation < tier.isolation)
    fail(code::manifest_changed, "sandbox ", name, " has the isolation ", tier.name(),
         ", which no start or update lowers. Add --isolation ", tier.name(), ", or start another sandbox");
  if (request.manifest.isolation == Isolation::microvm && request.manifest.microvm.emulate && forbids_emulation(record))
    fail(code::manifest_changed, "sandbox ", name, " has the isolation ", record.outline().isolation,
         R"(, and an emulator is weaker. Leave out "emulate", or start another sandbox)");
  if (request.on_mismatch == StartRequest::Mismatch::ignore) return {};
  Strings differences = manifest_differences(record, request.manifest);
  if (!differences.empty() && request.on_mismatch == StartRequest::Mismatch::refuse)
    fail(code::manifest_changed, "sandbox ", name, " has another manifest: ", join(differences, "; "),
         ". `remand start --id ", record.id,
         "` resumes it with its own. Add --update to adopt this one, which ends its processes and keeps its files, or "
         "use another --key");
  if (request.requester.keeps_recorded_manifest && differences.empty()) differences.emplace_back("a grant");
  return differences;
}

// With the lock held. From here on it is a live sandbox that is stopped.
void make_live(const SandboxFolder& task, const KeyLock& key, const Requester& requester) {
  // The new supervisor never sees the task's secrets.
  if (const auto findings = task.ending().findings) keep_findings(task, load_change_set(task), *findings);
  SandboxRecord record = task.record();
  with_history(task, Checkpoints::Access::write,
               [&](Checkpoints& history) { history.adopt_sealed(layers_from_json(record.layers)); });
  record.key = requester.key;
  key.assign(task.id);
  task.save(record);
}

request::Attach attachment_of(const Requester& requester) {
  return {requester.about, requester.context, requester.traces, environment_value(signing_key_variable)};
}

Started resume(StartRequest request, SandboxFolder& folder, const KeyLock& key) {
  Requester& requester = request.requester;
  const SandboxRecord record = folder.record();
  const Client client(folder);
  keep_recorded_digest(record, request.manifest);
  const Strings differences = accepted_differences(request, record);
  if (differences.empty() || !record.is_live()) {
    if (!differences.empty() && is_still_running(folder))
      fail(code::busy, "the task ", folder.id, " is still running, and an update would end its command");
    if (auto started = client.ask_or_lock(attachment_of(requester))) return std::move(*started);
  }
  if (request.respects_breakers && folder.dir.status_of(tripped_file_name))
    fail(code::tripped, "sandbox ", printable(record.key.value_or(record.id)),
         " is under a breaker, which a new start would undo. The user can read `remand audit --id ", folder.id,
         "`, and resume it with `remand start`");
  // Before the stop, so that a manifest that cannot be honoured costs no running sandbox.
  const ImageLease image = prepare_image(request);
  Blueprint blueprint = blueprint_for(request, folder.id);
  const auto seal_if_interrupted = [&] {
    if (!folder.ending().has_ended()) run_in_child([&] { return end_interrupted(folder), std::string(); });
  };
  if (!record.is_live()) {
    seal_if_interrupted();
    make_live(folder, key, requester);
  }
  if (!differences.empty()) {
    client.catch_up_history();
    with_history(folder, Checkpoints::Access::read,
                 [&](Checkpoints& history) { history.require_room_in(blueprint.plan.layers); });
    client.stop({StopReason::update, requester.about});
    lock_sandbox(folder);
    requester.notes.set("update", differences);
  }
  seal_if_interrupted();
  folder.dir.remove_tree(tripped_file_name);
  Started started = launch_supervisor(request, std::move(blueprint), folder, StartOutcome::recovered);
  started.update = differences;
  return started;
}

[[noreturn]] void refuse_taken_key(const std::string& key) {
  fail(code::exists, "a sandbox has the key \"", printable(key), "\" already");
}

// The key's lock comes before the sandbox's.
KeyLock prepare_start(StartRequest& request) {
  meet_demands(request.manifest, request.requester);
  if (!request.requester.key) fail(code::usage, "give the sandbox a key with --key; any string will do");
  return {request.store, *request.requester.key, request.requester.owner};
}

}  // namespace

Started start_sandbox(StartRequest request) {
  const KeyLock key = prepare_start(request);
  if (auto folder = request.store.open(key.id())) return resume(std::move(request), *folder, key);
  return create(std::move(request), key, {});
}

std::optional<Started> attach_to_sandbox(StartRequest request) try {
  meet_demands(request.manifest, request.requester);
  const auto folder = request.store.find_by_key(request.requester.key.value_or(""), request.requester.owner);
  if (!folder) return std::nullopt;
  const SandboxRecord record = folder->record();
  keep_recorded_digest(record, request.manifest);
  if (!accepted_differences(request, record).empty()) return std::nullopt;
  return Client(*folder).ask(attachment_of(request.requester));
} catch (const Error&) {
  // A start meets the same obstacle, and deals with it.
  return std::nullopt;
}

Started reopen_sandbox(StartRequest request, SandboxFolder folder) {
  const SandboxRecord record = folder.record();
  if (record.imported)
    fail(code::untrusted_manifest, "an imported manifest grants nothing, so that sandbox cannot run");
  const std::string name = request.requester.key.value_or(record.key.value_or(folder.id));
  if (record.key.value_or(name) != name)
    fail(code::usage, "sandbox ", folder.id, " has the key \"", printable(record.key.value_or("")),
         "\"; `remand clone` copies it to another");
  request.requester.key = name;
  const KeyLock key = prepare_start(request);
  if (key.id() != folder.id && request.store.open(key.id())) refuse_taken_key(name);
  const auto forget_unused_key = [&] {
    if (key.id().empty()) key.remove();
  };
  try {
    Started started = resume(std::move(request), folder, key);
    forget_unused_key();
    return started;
  } catch (const Error&) {
    forget_unused_key();
    throw;
  }
}

Started clone_sandbox(StartRequest request, const SandboxFolder& source, const std::optional<std::string>& checkpoint) {
  const KeyLock key = prepare_start(request);
  if (request.store.open(key.id())) refuse_taken_key(request.requester.key.value_or(""));
  Client(source).catch_up_history();
  keep_recorded_digest(source.record(), request.manifest);
  const auto target = checkpoint ? std::optional(find_checkpoint(read_events(source.dir), checkpoint)) : std::nullopt;
  request.requester.notes.set("clone_of", source.id).set("checkpoint", target);
  return create(std::move(request), key, [&](const SandboxFolder& folder, SandboxRecord& record) {
    // Whether the host has changed a file is asked of the time at which its base was taken.
    record.started_ns = source.record().started_ns;
    record.clone_of = source.id;
    with_history(source, Checkpoints::Access::read,
                 [&](Checkpoints& history) { history.copy_to(folder.dir, target.value_or(history.head())); });
    copy_findings(source, folder);
  });
}

CommandReport run_task(StartRequest request, const TaskOptions& options) {
  meet_demands(request.manifest, request.requester);
  const Store& store = request.store;
  const ImageLease image = prepare_image(request);
  request.manifest.owner = request.requester.owner;
  Blueprint blueprint = options.is_awaited ? guess_blueprint(std::move(request.manifest), request.caller, store)
                                           : make_blueprint(std::move(request.manifest), request.caller, store);
  const std::string id = blueprint.id;
  std::optional<Supervisor> supervisor;
  try {
    supervisor.emplace(store, std::move(blueprint), request.requester);
    if (options.on_start) options.on_start(supervisor->sandbox().blueprint());
    return supervisor->run({.argv = request.requester.command, .environment = options.environment}, options.captures,
                           options.on_halt, options.is_awaited);
  } catch (const Error& error) {
    if (supervisor && supervisor->may_have_run()) throw TaskError(error, id);
    supervisor.reset();
    if (const auto folder = store.open(id)) store.remove(*folder);
    throw;
  }
}

}  // namespace remand
