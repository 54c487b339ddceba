// A read-only mount that joins, and leaves, a jail that stands. Init has no privilege left, so a short-lived
// child of the supervisor's does it.
#pragma once

#include <string>

#include "jail/jail.hpp"

namespace remand {

struct LateMount {
  // Without symlinks.
  std::string source;
  std::string target;
  // The topmost name that was made for the mount point, if any.
  std::string made;
  // The workload may rename a folder on the way to it.
  Fd handle;
};

// The workload must be paused, and the target must lie in no mount of host files. Throws when it is behind a symlink.
LateMount attach_read_only(const Jail& jail, IdPair ids, const std::string& source, const std::string& target);
// What the workload has open stays open.
void detach(const Jail& jail, IdPair ids, const LateMount& mount);

}  // namespace remand
