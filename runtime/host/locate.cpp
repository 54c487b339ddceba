#include "host/locate.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "base/pattern.hpp"
#include "base/system/shortage.hpp"
#include "host/knowledge.hpp"
#include "host/mount_table.hpp"

namespace remand {
namespace {

thread_local KnownPaths* paths_known_now = nullptr;

void expand(const std::string& path, std::span<const std::string_view> parts, Spelling spelling, Strings& found,
            Strings& closed) {
  if (parts.empty()) return found.push_back(path);
  // Whatever a hidden folder holds is hidden with it.
  if (parts[0].empty() || parts[0] == "**") {
    if (leads_to_folder(path) || closed_folder_on(path)) found.push_back(path);
    return;
  }
  const auto literal = literal_path(parts[0]);
  if (literal) expand(join_path(path, *literal), parts.subspan(1), spelling, found, closed);
  if (literal && spelling == Spelling::exact) return;
  if (!mode_at(path) && errno == ENOENT) return;
  if (!is_found(::access(path.c_str(), R_OK | X_OK) == 0, path)) {
    Status status{};
    if (!literal && errno == EACCES && (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)))
      closed.push_back(closed_folder_on(path).value_or(real_path_so_far(path)));
    return;
  }
  const PatternSet part({std::string(parts[0])});
  for (const auto& [name, is_directory] : Dir::try_open(path).list()) {
    if (name != literal && part.may_end_in("", name) && part.matches(PathNames(name), is_directory))
      expand(join_path(path, name), parts.subspan(1), spelling, found, closed);
  }
}

bool is_written_by_workload(const HostMount& mount, const HostFacts& facts) {
  return &mount == facts.mounts.data() || mount.mode == MountMode::write_through;
}

std::optional<std::string> destination_of(const std::string& link) {
  auto text = link_text(link);
  if (!is_found(text.has_value(), link) || !text) return std::nullopt;
  return text->starts_with('/') ? std::move(*text) : join_path(parent_of(link), *text);
}

}  // namespace

KnownPaths::KnownPaths() : outer_(std::exchange(paths_known_now, this)) {}

KnownPaths::~KnownPaths() { paths_known_now = outer_; }

KnownPaths::Entry KnownPaths::look_up(const std::string& path) {
  KnownPaths* const known = path.starts_with('/') ? paths_known_now : nullptr;
  Entry entry;
  if (known != nullptr) {
    if (const auto found = known->entries_.find(path); found != known->entries_.end())
      return errno = found->second.error, found->second;
    entry = path == "/" ? Entry{.is_direct = true} : look_up(std::string(parent_of(path)));
  }
  if (Status status{}; entry.error == 0) {
    const bool is_there = is_found(::lstat(path.c_str(), &status) == 0, path);
    entry = {is_there ? 0 : errno, status.st_mode, status.st_dev, status.st_ino,
             entry.is_direct && !S_ISLNK(status.st_mode)};
  }
  if (known != nullptr) known->entries_.emplace(path, entry);
  return errno = entry.error, entry;
}

bool Located::is_chosen_in(std::string_view tree) const {
  return std::any_of(links.begin(), links.end(), [&](const Link& link) { return is_below(link.path, tree); });
}

bool Located::escapes_from(std::string_view tree) const { return !is_within(found.path, tree) && is_chosen_in(tree); }

std::optional<std::string> closed_folder_on(std::string path) {
  Status status{};
  // Each round ends nearer to the folder, unless the symlinks are changed meanwhile.
  for (int round = 0; round < PATH_MAX; ++round) {
    if (is_found(::stat(path.c_str(), &status) == 0, path) || errno != EACCES)
      return round == 0 ? std::nullopt : real_path(path);
    path = destination_of(path).value_or(std::string(parent_of(path)));
  }
  fail_errno("cannot look up ", printable(path));
}

std::optional<Located> locate(const std::string& absolute) {
  const KnownPaths::Entry entry = KnownPaths::look_up(absolute);
  if (entry.error != 0) return std::nullopt;
  Located located{.found = {.path = "/", .mode = entry.mode, .device = entry.device, .inode = entry.inode}};
  std::string& path = located.found.path;
  if (entry.is_direct) {
    path = normalise_path(absolute);
  } else {
    Status status{};
    if (!is_found(::stat(absolute.c_str(), &status) == 0, absolute)) return std::nullopt;
    located.found.mode = status.st_mode;
    located.found.device = status.st_dev;
    located.found.inode = status.st_ino;
    for (const auto part : split(absolute, '/')) {
      path = normalise_path(join_path(path, part));
      if (!S_ISLNK(mode_at(path).value_or(0))) continue;
      // The `stat` above has shown that this ends.
      const auto destination = destination_of(path);
      const auto next = destination ? locate(*destination) : std::nullopt;
      if (!next) return std::nullopt;
      located.links.insert(located.links.end(), next->links.begin(), next->links.end());
      located.links.push_back({std::exchange(path, next->found.path), next->found.path});
    }
  }
  const auto& mounts = mount_table();
  located.found.has_mounts_below =
      std::any_of(mounts.begin(), mounts.end(), [&](const auto& mount) { return is_below(mount.point, path); });
  return located;
}

std::optional<Located> locate_harmless(const std::string& path, const HostFacts& facts) {
  auto located = path.starts_with('/') ? locate(path) : std::nullopt;
  if (!located) return std::nullopt;
  const std::string& found = located->found.path;
  if (is_within(facts.mounts.at(0).source.path, found) || is_within(facts.home.path, found) || is_kernel_folder(found))
    return std::nullopt;
  for (const HostMount& mount : facts.mounts) {
    if (is_written_by_workload(mount, facts) && located->escapes_from(mount.source.path)) return std::nullopt;
  }
  for (const auto& credential : host_knowledge().credentials) {
    const std::string secret = expand_home(credential, facts.home.path);
    if (is_within(secret, found) || is_within(found, secret)) return std::nullopt;
  }
  return located;
}

bool is_in_workloads_reach(const std::string& path, const HostFacts& facts) {
  const auto located = locate(path);
  return located && std::any_of(facts.mounts.begin(), facts.mounts.end(), [&](const HostMount& mount) {
           const std::string& tree = mount.source.path;
           return is_written_by_workload(mount, facts) &&
                  (is_within(located->found.path, tree) || located->is_chosen_in(tree));
         });
}

bool is_in_system(std::string_view path, const HostFacts& facts) {
  return std::any_of(facts.system.begin(), facts.system.end(),
                     [&](const HostPath& tree) { return is_within(path, tree.path); });
}

bool is_kernel_folder(std::string_view path) {
  return path == "/" || path == "/run" || is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !is_below(path, "/dev/shm"));
}

HostPath adopt(Located located, HostFacts& facts) {
  facts.links.insert(facts.links.end(), located.links.begin(), located.links.end());
  return std::move(located.found);
}

std::optional<mode_t> mode_at(const std::string& path) {
  const KnownPaths::Entry entry = KnownPaths::look_up(path);
  return entry.error == 0 ? std::optional(entry.mode) : std::nullopt;
}

bool has_foreign_owners(const std::string& directory, IdPair own) {
  constexpr std::size_t entries_examined = 64;
  const Dir folder = Dir::try_open(directory);
  if (!folder) return false;
  const auto is_foreign = [&](const std::optional<Status>& status) {
    return status && IdPair{status->st_uid, status->st_gid} != own;
  };
  const auto entries = folder.list(entries_examined);
  return is_foreign(folder.status()) || std::any_of(entries.begin(), entries.end(), [&](const auto& entry) {
           return is_foreign(folder.status_of(entry.name));
         });
}

Strings expand_pattern(const std::string& start, std::string_view pattern, Strings& closed, Spelling spelling) {
  Strings found;
  expand(start, split(pattern, '/'), spelling, found, closed);
  return found;
}

bool leads_to_folder(const std::string& path) {
  Status status{};
  return is_found(::stat(path.c_str(), &status) == 0, path) && S_ISDIR(status.st_mode);
}

std::optional<Located> locate_from(const std::string& folder, std::string_view path) {
  return locate(path.starts_with('/') ? std::string(path) : join_path(folder, path));
}

std::optional<Located> follow_pointer(const std::string& folder, const std::string& name, std::string_view prefix) {
  std::string text = read_file(join_path(folder, name), PATH_MAX).value_or("");
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  if (text.size() <= prefix.size() || !text.starts_with(prefix)) return std::nullopt;
  return locate_from(folder, text.substr(prefix.size()));
}

}  // namespace remand
