// The second wall: it would still stand if a host path or descriptor got past the mounts.
#pragma once

#include <span>

#include "plan/plan.hpp"

namespace remand {

// Uses as much as that version of Landlock offers. False, with errno set, on failure. Does not allocate.
bool restrict_with_landlock(std::span<const AccessRule> rules, int abi) noexcept;

}  // namespace remand
