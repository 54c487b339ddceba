// The end of a sandbox: its changes sealed and logged, its layers gone.
#pragma once

#include "audit/log.hpp"
#include "review/assess.hpp"
#include "store/store.hpp"
#include "store/thrown_away.hpp"

namespace remand {

// Holds every change in a result when the user's review rules cannot be read.
inline constexpr std::string_view invalid_rules_rule = "invalid-rules";

struct SealedChanges {
  ChangeSet set;
  // These point into the entries of `set`, which a move leaves where they are.
  std::vector<Change> changes;
  std::vector<History> histories;
};

// How a command ended, with the changes that it made.
struct CommandReport {
  CommandResult result;
  SealedChanges sealed;
};

// What `--json` prints.
Json to_json(const CommandReport& report);

using Inspector = std::function<Findings(const ChangeSet&)>;

// Nothing may be running in the sandbox. `ending` goes into the last record and the ending file. So does
// what `inspect` finds; it is not called when nothing changed.
SealedChanges seal_and_log(const SandboxFolder& folder, const SandboxRecord& record, AuditLog& audit, Ending ending,
                           const ThrownPlaces& thrown, const Inspector& inspect);
void remove_layers(const SandboxFolder& folder);

// Of a sandbox that has ended, or of a running one as it is now. If its supervisor was killed, this seals what it left.
SealedChanges load_changes(const SandboxFolder& folder, Scrutiny scrutiny = Scrutiny::full);
// The same, before any rule is tried.
ChangeSet load_change_set(const SandboxFolder& folder);

// What changed in the reviewed trees after checkpoint `from`, up to and with `to`.
SealedChanges load_steps(const SandboxFolder& folder, std::int64_t from, std::int64_t to);

// With the lock held: seals what a killed supervisor left.
void end_interrupted(const SandboxFolder& folder);
// The same, for any sandbox that has no supervisor to do it.
void end_unattended(const SandboxFolder& folder, AuditLog& audit, Outcome outcome, const Inspector& inspect = {});

// Empty when no supervisor listens, after a wait for one that is starting or ending.
Channel await_supervisor(const SandboxFolder& folder);
bool is_still_running(const SandboxFolder& folder);

// Takes the sandbox's lock for a verdict, an apply or an undo, waiting a little for another command.
// A running sandbox is paused until the folder is unlocked or closed.
void lock_sandbox(const SandboxFolder& folder);

// running, interrupted, clean (no changes), pending, accepted, rejected, partly-applied or applied.
std::string_view status_of(const SandboxFolder& folder, const Ending& ending);

}  // namespace remand
