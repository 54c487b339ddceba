// The refs of a change set, each by its value, whether git keeps it in a file or in packed-refs.
#pragma once

#include "review/git_paths.hpp"

namespace remand {

// The entries of one repository's git directory.
struct Repository {
  std::uint32_t root = 0;
  std::string directory;
  std::vector<const Entry*> entries;

  std::string path_of(std::string_view inner) const;
  std::string_view inner_of(const Entry& entry) const;
};
std::vector<Repository> list_repositories(const TreeView& view, const GitPaths& paths);

struct RefMove {
  // Within the git directory.
  std::string name;
  // An id, "ref: NAME", or empty. The two are equal when the ref was only packed.
  std::string before;
  std::string after;
  // Null when only packed-refs changed.
  const Entry* loose = nullptr;
};

bool is_ref_path(std::string_view inner);
std::vector<RefMove> list_ref_moves(const TreeView& view, const Repository& repository);
// The value that a HEAD file leads to. Empty when there is none.
std::string commit_at_head(const TreeView& view, const Repository& repository, const std::string& head_path, Side side);

}  // namespace remand
