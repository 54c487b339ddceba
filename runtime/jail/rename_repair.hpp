// An unprivileged overlay answers EXDEV to the rename of a directory that the host also has, which
// breaks `git mv`. Rebuilding that directory in the upper layer first lets the rename succeed.
#pragma once

#include <string>

namespace remand {

// Runs inside the sandbox, with the workload's own rights, because the path is hostile. Leaves a
// directory alone when it can be renamed already, or when it cannot be rebuilt whole.
void make_renameable(const std::string& path);

}  // namespace remand
