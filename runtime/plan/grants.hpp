// The first half of planning: what is visible where, and by which means.
#pragma once

#include "plan/plan.hpp"

namespace remand {

// Landlock can refuse a connection to a host's socket from this version on.
inline constexpr int landlock_abi_with_sockets = 9;

// Fills `plan.grants` and adds to `plan.warnings`.
void choose_grants(const HostFacts& facts, const PlanOptions& options, Plan& plan);

}  // namespace remand
