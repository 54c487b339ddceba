// Changes to a repository's own data that no commit or ref shows: lost objects, and files that remand cannot check.
#pragma once

#include "review/change.hpp"
#include "review/git_refs.hpp"

namespace remand {

std::vector<std::pair<const Entry*, Flag>> flag_git_data(const TreeView& view, const Repository& repository);

}  // namespace remand
