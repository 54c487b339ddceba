// The workspace's git directory. A `.git` pointer is workspace content, and so is hostile.
#pragma once

#include <optional>

#include "plan/facts.hpp"

namespace remand {

// Adds a git directory outside the workspace to the mounts, if it points back to the workspace, and
// masks the credentials in the repository's configuration. Returns the git directory, if any.
std::optional<std::string> survey_repository(HostFacts& facts);

}  // namespace remand
