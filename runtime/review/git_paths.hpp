// Which entries of a change set lie in a git directory, and what they are there.
#pragma once

#include <optional>

#include "changes/change_set.hpp"

namespace remand {

struct GitPath {
  // Both are parts of the entry's path: the repository's git directory, and the rest.
  std::string_view directory;
  std::string_view inner;
};

class GitPaths {
 public:
  explicit GitPaths(const ChangeSet& set);

  // Only a directory named ".git" counts, or a root that the host has as a git directory. So the
  // workload cannot have its own files passed over by making their folder look like one.
  std::optional<GitPath> locate(const Entry& entry) const;
  // Objects, refs, logs and the like, which git reads as data and never as instructions.
  bool is_data(const Entry& entry) const;

 private:
  std::vector<bool> is_git_root_;
};

}  // namespace remand
