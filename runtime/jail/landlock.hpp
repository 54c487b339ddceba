// The second wall: it would still stand if a host path or descriptor got past the mounts.
#pragma once

#include "jail/protocol.hpp"
#include "plan/plan.hpp"

namespace remand {

// Uses as much as `plan.landlock_abi` offers. Does not allocate.
void restrict_with_landlock(const Plan& plan, const Reporter& reporter) noexcept;

}  // namespace remand
