// The programs that a manifest has remand run on the host, with the caller's rights: a secret's source and its
// revocation, and a policy's notification. They run again after the workload has had its turn.
#pragma once

#include "manifest/manifest.hpp"
#include "policy/policy.hpp"

namespace remand {

// Each throws when a command names a file that the workload can rewrite through a write-through mount, and
// returns the real paths of the files that they name.
Strings check_host_commands(const Secret& secret, const Manifest& manifest);
Strings check_host_commands(const Policy& policy, const Manifest& manifest);

}  // namespace remand
