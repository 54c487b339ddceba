// What the supervisor does for each request.

#include "base/system/process.hpp"
#include "base/units.hpp"
#include "supervisor/supervisor.hpp"

namespace remand {

void Supervisor::dispatch(const Request& request, const ClientConnection& client) {
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (requires { this->handle(kind); }) {
          const typename Kind::Reply reply = handle(kind);
          client->send(reply);
        } else {
          handle(kind, client);
        }
      },
      request);
}

void Supervisor::handle(const request::Exec& request, const ClientConnection& client) {
  require_present_folders();
  commands_.start(request, client);
}

void Supervisor::handle(const request::Signal& request, const ClientConnection& client) {
  commands_.signal(request.signal, client);
}

void Supervisor::handle(const request::ReportOutputOverrun& request, const ClientConnection& client) {
  commands_.report_overrun(request, client);
}

void Supervisor::handle(const request::ReportComplaints& request, const ClientConnection& client) {
  commands_.report_complaints(request, client);
}

void Supervisor::handle(const request::KeepOutput& /*request*/, const ClientConnection& client) {
  commands_.keep_output(client);
}

void Supervisor::handle(const request::Kill& request, const ClientConnection& client) {
  commands_.kill(request, client);
}

void Supervisor::handle(const request::OpenInput& request, const ClientConnection& client) {
  commands_.open_input(request, client);
}

void Supervisor::handle(const request::OpenRoot& /*request*/, const ClientConnection& client) {
  require_present_folders();
  client->send(Done(), {sandbox_.jail().root()});
}

void Supervisor::handle(const request::Follow& request, const ClientConnection& client) {
  commands_.follow(request, client);
}

Suspension Supervisor::handle(const request::Suspend& request) { return {workload_.suspend(!request.resumes)}; }

Measurement Supervisor::handle(const request::Measure& /*request*/) { return workload_.measure(); }

Explanation Supervisor::handle(const request::Explain& request) { return commands_.explain(request); }

ProcessList Supervisor::handle(const request::ListProcesses& /*request*/) { return {commands_.list()}; }

Done Supervisor::handle(const request::Grant& request) {
  grants_.add(request);
  return {};
}

SandboxState Supervisor::handle(const request::DescribeState& /*request*/) {
  SandboxState state{.manifest = to_json(sandbox_.blueprint().manifest),
                     .context = context_,
                     .traces = sandbox_.trace() != nullptr,
                     .signing_key = environment_value(signing_key_variable),
                     .is_busy = workload_.is_busy(),
                     .has_tripped = has_tripped_};
  if (const auto& lifetime_ms = sandbox_.blueprint().limits.lifetime_ms)
    state.lifetime_left_ms = left_of(*lifetime_ms, elapsed_ms() - started_ms_);
  return state;
}

Checkpointed Supervisor::handle(const request::Checkpoint& request) {
  files_.catch_up();
  const HistoryEvent event = files_.checkpoint({.kind = HistoryEvent::Kind::checkpoint, .name = request.name});
  const HistoryStep step{event.checkpoint, event.changes};
  sandbox_.audit().record("checkpoint",
                          Json::object({{"checkpoint", step.checkpoint}, {"name", request.name}}).merge(request.about));
  return {step, request.name};
}

Rewound Supervisor::handle(const request::Rewind& request) {
  if (!sandbox_.record().is_live() && !request.keeps_running)
    fail(code::busy,
         "a rewind would end the task's command, unless it has --keep-running. Once the task has ended, `remand start "
         "--id ",
         sandbox_.folder().id, "` reopens it with its checkpoints");
  if (request.keeps_running) files_.catch_up();
  // Before anything is killed: the name may be wrong, and a background command's last words are not what is meant.
  const std::int64_t target = find_checkpoint(read_events(sandbox_.folder().dir), request.name);
  sandbox_.audit().record("rewind", Json::object({{"restores", target}}).merge(request.about));
  std::vector<StoppedCommand> stopped;
  if (!request.keeps_running) {
    stopped = commands_.stop_all("the sandbox was rewound");
    grants_.end_mounts("rewound");
  }
  HistoryEvent event = files_.rewind(target, request.keeps_running);
  return {{event.checkpoint, event.changes}, target, std::move(stopped), std::move(event.kept)};
}

Refreshed Supervisor::handle(const request::Refresh& request) {
  require_present_folders();
  HistoryEvent event = files_.refresh();
  Refreshed refreshed{{event.checkpoint}, static_cast<std::uint64_t>(event.updated), std::move(event.kept)};
  sandbox_.audit().record(
      "refresh", Json::object({{"updated", refreshed.updated}, {"kept", refreshed.kept.size()}}).merge(request.about));
  return refreshed;
}

Done Supervisor::handle(const request::CatchUp& /*request*/) {
  files_.catch_up();
  return {};
}

Done Supervisor::handle(const request::Publish& /*request*/) {
  files_.publish();
  return {};
}

// The client may write the log and the ledger until it hangs up, so nothing happens here meanwhile. It gets the
// locked descriptor too: if the supervisor is killed, the lock then lasts until the client is done.
void Supervisor::handle(const request::Lease& /*request*/, const ClientConnection& client) {
  files_.lend([&] {
    sandbox_.audit().lend([&] {
      client->send(Done(), {sandbox_.folder().dir.fd()});
      while (client->fill()) {
      }
    });
  });
}

Started Supervisor::handle(const request::Attach& request) {
  if (sandbox_.record().is_live()) require_present_folders();
  if ((request.traces && sandbox_.trace() == nullptr) ||
      (request.signing_key && request.signing_key != environment_value(signing_key_variable)))
    fail(code::busy, "the sandbox is running without this --trace or --signing-key; stop it first");
  const SandboxRecord& record = sandbox_.record();
  sandbox_.audit().record("attach", Json::object({{"owner", record.owner}, {"key", record.key}}).merge(request.about));
  if (request.context.empty() || request.context == context_) return describe();
  context_ = request.context;
  if (PolicyEnforcer* enforcer = sandbox_.enforcer()) enforcer->replace_context(context_);
  return describe();
}

void Supervisor::handle(const request::Stop& request, const ClientConnection& client) {
  stop_for(std::string(spelling_of(request.reason)));
  ending_.stopped_by = request.about;
  if (request.reason == StopReason::requested) ending_.owner = sandbox_.record().owner;
  stopper_ = client;
}

}  // namespace remand
