#include "host/repository.hpp"

#include <algorithm>
#include <climits>

#include "base/dir.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "git/config.hpp"
#include "git/index.hpp"
#include "host/locate.hpp"

namespace remand {
namespace {

constexpr std::size_t largest_config = 4 * mebibyte;

std::optional<Located> locate_from(const std::string& folder, std::string_view path) {
  return locate(path.starts_with('/') ? std::string(path) : join_path(folder, path));
}

// Git keeps several pointers as a file with one path in it.
std::optional<Located> follow_pointer(const std::string& folder, const std::string& name,
                                      std::string_view prefix = "") {
  std::string text = read_file(join_path(folder, name), PATH_MAX).value_or("");
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  if (text.size() <= prefix.size() || !text.starts_with(prefix)) return std::nullopt;
  return locate_from(folder, text.substr(prefix.size()));
}

bool leads_to(const std::optional<Located>& located, std::string_view path) {
  return located && located->found.path == path;
}

// An index caches the inode and change time of each file in its work tree. No archive or clone can
// choose those, so a match shows whose index it is.
bool indexes_files_of(const std::string& git_directory, const std::string& workspace) {
  const auto index = git::parse_index(read_file(join_path(git_directory, "index"), 256 * mebibyte).value_or(""));
  if (!index) return false;
  const Dir tree = Dir::open(workspace);
  return std::any_of(index->entries.begin(), index->entries.end(), [&](const git::IndexEntry& entry) {
    const Fd file = tree.try_open_file(entry.path, O_PATH);
    Status status{};
    return file && ::fstat(file.number(), &status) == 0 && status.st_nlink == 1 &&
           static_cast<std::uint32_t>(status.st_ino) == entry.inode &&
           static_cast<std::uint32_t>(status.st_ctime) == entry.changed_seconds;
  });
}

// The directory to mount for an outside git directory, if it belongs to the workspace.
std::optional<Located> directory_to_mount(const std::string& git_directory, const std::string& workspace) {
  if (const auto common = follow_pointer(git_directory, "commondir")) {
    const bool is_own_worktree = parent_of(git_directory) == join_path(common->found.path, "worktrees") &&
                                 leads_to(follow_pointer(git_directory, "gitdir"), join_path(workspace, ".git"));
    // Otherwise two hostile folders side by side in any "worktrees" could name the folder above it.
    const auto holds = [&](const char* name) { return mode_at(join_path(common->found.path, name)).has_value(); };
    return is_own_worktree && holds("HEAD") && holds("objects") ? common : std::nullopt;
  }
  const auto config = git::parse_config(read_file(join_path(git_directory, "config"), largest_config).value_or(""));
  const auto work_tree = git::config_value(config.settings, "core.worktree");
  const bool points_back = work_tree ? leads_to(locate_from(git_directory, *work_tree), workspace)
                                     : indexes_files_of(git_directory, workspace);
  return points_back ? locate(git_directory) : std::nullopt;
}

void mask_config(const Dir& folder, const std::string& path, const std::string& name, HostFacts& facts) {
  const auto text = folder.read(name, largest_config);
  if (!text) return;
  const git::Config settings = git::parse_config(*text).settings;
  const git::Config kept = git::without_credentials(settings);
  if (kept != settings) facts.replaced.push_back({join_path(path, name), git::format_config(kept)});
}

// Submodules keep their git directories under "modules", by names that may have several parts.
void mask_configs(const Dir& folder, const std::string& path, HostFacts& facts, int depth_left = 12) {
  if (!folder || depth_left == 0) return;
  if (folder.status_of("HEAD")) {
    mask_config(folder, path, "config", facts);
    mask_config(folder, path, "config.worktree", facts);
    for (const char* name : {"modules", "worktrees"})
      mask_configs(folder.try_child(name), join_path(path, name), facts, depth_left - 1);
    return;
  }
  for (const auto& [name, is_directory] : folder.list(1024)) {
    if (is_directory) mask_configs(folder.try_child(name), join_path(path, name), facts, depth_left - 1);
  }
}

void note_repository_above(const std::string& workspace, HostFacts& facts) {
  for (auto folder = parent_of(workspace); folder != "/" && folder != facts.home.path; folder = parent_of(folder)) {
    if (!mode_at(join_path(folder, ".git"))) continue;
    facts.warnings.push_back({cat("the workspace is a part of the repository at ", printable(folder),
                                  ", so git finds no repository inside. Run remand from there to use git"),
                              Warning::Shown::on_failure});
    return;
  }
}

}  // namespace

std::optional<std::string> survey_repository(HostFacts& facts) {
  const HostMount workspace = facts.mounts.at(0);
  const std::string& tree = workspace.source.path;
  auto git_directory = locate(join_path(tree, ".git"));
  if (!git_directory) {
    note_repository_above(tree, facts);
    return std::nullopt;
  }
  if (S_ISREG(git_directory->found.mode)) git_directory = follow_pointer(tree, ".git", "gitdir: ");
  if (!git_directory || !S_ISDIR(git_directory->found.mode)) return std::nullopt;

  const std::string own = git_directory->found.path;
  std::string shared = own;
  if (!is_within(own, tree)) {
    auto outside = directory_to_mount(own, tree);
    const bool is_declared = std::any_of(facts.mounts.begin(), facts.mounts.end(),
                                         [&](const auto& mount) { return is_within(own, mount.source.path); });
    if (outside) shared = outside->found.path;
    if (outside && !is_declared && !is_within(facts.home.path, shared)) {
      outside->found.has_foreign_owners = has_foreign_owners(shared, facts.caller.ids);
      // Never write-through: hooks there run for every other work tree too.
      const MountMode mode = workspace.mode == MountMode::write_through ? MountMode::cow : workspace.mode;
      facts.mounts.insert(facts.mounts.begin() + 1,
                          {adopt(std::move(*outside), facts), shared, mode, "the workspace's git directory"});
    } else if (!is_declared) {
      facts.warnings.push_back({cat(".git points to ", printable(own),
                                    ", which does not point back to this workspace, so it is not "
                                    "mounted. If it is yours, add --mount ",
                                    printable_command({own + ":cow"})),
                                Warning::Shown::always});
      return std::nullopt;
    }
    adopt(std::move(*git_directory), facts);
  }
  mask_configs(Dir::try_open(shared), shared, facts);
  return own;
}

}  // namespace remand
