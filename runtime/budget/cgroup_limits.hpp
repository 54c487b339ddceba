// The budgets as a cgroup's limits, set through libcgroup.
#pragma once

#include "budget/limits.hpp"

namespace remand {

struct CgroupFeatures {
  bool cpu = false;
  bool swap = false;
};

// `name` is the cgroup's path below the mount. It must exist: libcgroup's own way to create one
// writes to every ancestor, and those above a delegated subtree are not the caller's.
void set_cgroup_limits(const std::string& name, const Limits& limits, CgroupFeatures features);

}  // namespace remand
