#include "review/git_paths.hpp"

#include <algorithm>
#include <array>

#include "base/path.hpp"

namespace remand {
namespace {

bool is_data_of_one_repository(std::string_view inner) {
  constexpr std::array<std::string_view, 8> trees{"objects",  "refs",        "logs",    "reftable",
                                                  "rr-cache", "lfs/objects", "lfs/tmp", "branches"};
  constexpr std::array<std::string_view, 14> files{
      "index",       "packed-refs", "shallow",    "description", "info/refs",  "info/exclude", "COMMIT_EDITMSG",
      "TAG_EDITMSG", "MERGE_MSG",   "MERGE_MODE", "MERGE_RR",    "SQUASH_MSG", "AUTO_MERGE",   "gc.log"};
  // These two send git to other repositories.
  if (inner.starts_with("objects/info/") && inner.ends_with("alternates")) return false;
  const bool is_top = !contains(inner, "/");
  return std::any_of(trees.begin(), trees.end(), [&](auto tree) { return is_within(inner, tree); }) ||
         std::find(files.begin(), files.end(), inner) != files.end() ||
         (is_top && (inner.ends_with("HEAD") || inner.starts_with("sharedindex."))) ||
         glob_matches("hooks/*.sample", inner);
}

}  // namespace

GitPaths::GitPaths(const ChangeSet& set) {
  for (const auto& root : set.roots) {
    const Dir folder = Dir::try_open(root);
    is_git_root_.push_back(folder.status_of("HEAD") && folder.status_of("objects") && folder.status_of("refs"));
  }
}

std::optional<GitPath> GitPaths::locate(const Entry& entry) const {
  const std::string_view path = entry.path;
  if (is_git_root_[entry.root]) return GitPath{"", path};
  // Without regard to case: some filesystems have none, and git itself refuses ".GIT" for that reason.
  const auto at = cat('/', lowercase(path), '/').find("/.git/");
  if (at == std::string::npos) return std::nullopt;
  const auto directory = path.substr(0, at + 4);
  return GitPath{directory, relative_to(path, directory)};
}

bool GitPaths::is_data(const Entry& entry) const {
  const auto located = locate(entry);
  if (!located || entry.after.is_symlink() || entry.after.is_special()) return false;
  std::string_view inner = located->inner;
  if (!inner.starts_with("modules/") && !inner.starts_with("worktrees/")) return is_data_of_one_repository(inner);
  // A submodule's name may have several parts, so where its git directory starts is not known. The
  // path is data only if it would be nothing worse for any start.
  const auto parts = split(inner, '/');
  const bool could_run =
      std::any_of(parts.begin(), parts.end(), [](auto part) { return part == "hooks"; }) && !inner.ends_with(".sample");
  const auto name = parts.back();
  if (could_run || name == "config" || name == "config.worktree" || name == "commondir" || name == "gitdir" ||
      name.ends_with("alternates"))
    return false;
  for (inner.remove_prefix(inner.find('/') + 1); contains(inner, "/");) {
    inner.remove_prefix(inner.find('/') + 1);
    if (is_data_of_one_repository(inner)) return true;
  }
  return false;
}

}  // namespace remand
