// The end of a sandbox: its changes sealed and logged, its layers gone.
#pragma once

#include "audit/log.hpp"
#include "review/change.hpp"
#include "sandbox/store.hpp"

namespace remand {

struct SealedChanges {
  ChangeSet set;
  // These point into the entries of `set`, which a move leaves where they are.
  std::vector<Change> changes;
};

using Inspector = std::function<Findings(const ChangeSet&)>;

// Nothing may be running in the sandbox. `how` goes into the last record and the ending file. So does
// what `inspect` finds; it is not called when nothing changed.
SealedChanges seal_and_log(const SandboxFolder& folder, const Json& record, AuditLog& audit, const Json& how,
                           const Inspector& inspect = {});
void remove_layers(const SandboxFolder& folder);

// Of a sandbox that has ended. If its supervisor was killed, this seals what it left.
SealedChanges load_changes(const SandboxFolder& folder);

// running, interrupted, pending (it has changes) or clean.
std::string_view status_of(const SandboxFolder& folder, const Json& ending);

}  // namespace remand
