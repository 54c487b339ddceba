#include "store/kept_caches.hpp"

#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "host/caches.hpp"
#include "host/knowledge.hpp"
#include "host/masks/masking.hpp"
#include "trees/layer_entries.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

// The workload chose the depth.
constexpr int deepest_cache = 128;

// Unlike `expand_pattern`, this follows no symlink.
void each_cache_match(const Dir& folder, std::string_view pattern,
                      const std::function<void(const Dir&, const std::string&)>& visit) {
  const std::string_view first = pattern.substr(0, pattern.find('/'));
  const std::string_view rest = pattern.substr(std::min(first.size() + 1, pattern.size()));
  for (const auto& [name, is_directory] : folder.list()) {
    if (!glob_matches(first, name)) continue;
    if (rest.empty()) visit(folder, name);
    if (!rest.empty() && is_directory) each_cache_match(folder.try_child(name), rest, visit);
  }
}

// This task may have been granted a token that a later one is not.
void drop_leftovers(const Dir& cache, const Leftovers& leftovers) {
  const auto remove = [](const Dir& folder, const std::string& name) { folder.remove_tree(name); };
  for (const std::string& pattern : leftovers.hidden) each_cache_match(cache, pattern, remove);
  for (const std::string& pattern : leftovers.masked) {
    each_cache_match(cache, pattern, [](const Dir& folder, const std::string& name) {
      const auto content = folder.read(name, largest_masked_file);
      const auto shown = content ? mask_credentials(join_path(".git", name), *content) : std::nullopt;
      if (!shown) return;
      const Fd file = folder.open_file(name, O_WRONLY | O_TRUNC);
      write_all(file, *shown, name);
    });
  }
  const PatternSet wanted(leftovers.only);
  for (const auto& [name, is_directory] : wanted.empty() ? std::vector<DirEntry>() : cache.list()) {
    if (!wanted.matches(PathNames(name), is_directory)) remove(cache, name);
  }
}

void hand_over(const Dir& folder, const std::string& name, const Status& like) {
  const std::array times{like.st_atim, like.st_mtim};
  if (::fchownat(folder.number(), name.c_str(), like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW) != 0 ||
      (!S_ISLNK(like.st_mode) && ::fchmodat(folder.number(), name.c_str(), like.st_mode & 0777, 0) != 0) ||
      ::utimensat(folder.number(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0)
    fail_errno("cannot keep ", printable(name));
}

// Holes and hard links cost the workload nothing, and each would cost the copy in full. So `room` counts lengths.
void copy_cache(const Dir& from, const Dir& to, std::uint64_t& room, int depth_left) {
  for (const DirEntry& entry : from.list()) {
    const Status status = from.status_of(entry.name).value_or(Status{});
    const auto cost = static_cast<std::uint64_t>(status.st_size) + 4 * kibibyte;
    if (cost > room || depth_left == 0) fail(code::system, "the cache is too large to keep");
    room -= cost;
    if (S_ISDIR(status.st_mode)) {
      copy_cache(from.child(entry.name), to.make_child(entry.name), room, depth_left - 1);
    } else if (S_ISREG(status.st_mode)) {
      const Fd source = from.open_file(entry.name, O_RDONLY);
      const Fd copy = to.open_file(entry.name, O_WRONLY | O_CREAT | O_EXCL, 0600);
      for (ssize_t sent = 1; sent != 0;) {
        sent = ::sendfile(copy.number(), source.number(), nullptr, gibibyte);
        if (sent < 0) fail_errno("cannot keep ", printable(entry.name));
      }
    } else if (!S_ISLNK(status.st_mode) ||
               ::symlinkat(from.read_link(entry.name).c_str(), to.number(), entry.name.c_str()) != 0) {
      continue;
    }
    hand_over(to, entry.name, status);
  }
}

// As an overlay would lay the one over the other. A sandbox that has `to` mounted sees each entry come whole, as it
// does when a tool on the host adds to the host's cache.
void merge_cache(const Dir& from, const Dir& to, int depth_left) {
  for (const auto& [name, is_directory] : from.list()) {
    const auto move = [&, path = name.c_str()](unsigned how) {
      return ::renameat2(from.number(), path, to.number(), path, how) == 0;
    };
    // In a folder that only one lower layer has, a whiteout would be listed.
    if (!is_directory && is_whiteout(from.status_of(name).value_or(Status{}))) {
      if (move(RENAME_EXCHANGE)) to.remove_tree(name);
      continue;
    }
    if (move(RENAME_NOREPLACE)) continue;
    const Dir newer = is_directory && depth_left != 0 ? from.try_child(name) : Dir();
    const Dir older = newer && !is_opaque(newer) ? to.try_child(name) : Dir();
    if (older) {
      merge_cache(newer, older, depth_left - 1);
    } else if (!move(RENAME_EXCHANGE)) {
      fail_errno("cannot keep ", printable(name));
    }
  }
}

std::uint64_t free_bytes_at(const Dir& folder) {
  struct statvfs space {};
  return ::fstatvfs(folder.number(), &space) == 0 ? space.f_bavail * space.f_frsize : 0;
}

void keep_cache(Dir written, const KnownCache& known, const Dir& layers, const Dir& kept, bool is_in_layers) {
  drop_leftovers(written, known.leftovers);
  if (written.list(1).empty()) return;
  Status top = written.status();
  top.st_mode = S_IFDIR | 0755;
  if (!is_in_layers) {
    Dir copy = layers.make_child("cache-" + known.name);
    std::uint64_t room = std::min(free_bytes_at(layers) / 2, 8 * gibibyte);
    copy_cache(written, copy, room, deepest_cache);
    written = std::move(copy);
  }
  const Dir cache = kept.make_child(known.name);
  hand_over(kept, known.name, top);
  merge_cache(written, cache, deepest_cache);
}

// A folder that a tool only made, or only locked a file in, holds no download.
bool holds_content(const Dir& folder, int depth_left) {
  const auto entries = folder.list();
  return depth_left != 0 && std::any_of(entries.begin(), entries.end(), [&](const DirEntry& entry) {
           return entry.is_directory ? holds_content(folder.try_child(entry.name), depth_left - 1)
                                     : folder.status_of(entry.name).value_or(Status{}).st_size != 0;
         });
}

std::uint64_t cache_bytes_in(const Dir& folder, int depth_left) {
  std::uint64_t bytes = 0;
  for (const auto& [name, is_directory] : folder.list()) {
    bytes += folder.status_of(name).value_or(Status{}).st_blocks * 512;
    // What cannot be measured counts as more than any bound.
    if (is_directory)
      bytes += depth_left == 0 ? 1024 * gibibyte : cache_bytes_in(folder.try_child(name), depth_left - 1);
  }
  return bytes;
}

}  // namespace

CacheKeeper::CacheKeeper(const HostFacts& facts, const Plan& plan, FdView root) : facts_(facts), plan_(plan) {
  if (facts.kept_caches.empty()) return;
  for (const HostCache& cache : facts.caches) {
    const Grant* grant = plan.grant_at(cache.place.path);
    if (grant == nullptr || grant->means != Grant::Means::memory || private_folders_.contains(grant->path)) continue;
    private_folders_[grant->path] =
        Dir(open_resolved(root, grant->path.c_str(), O_RDONLY | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS));
  }
}

Dir CacheKeeper::writes_to(const HostCache& cache, const Dir& layers) const {
  const std::string& path = cache.place.path;
  if (const auto upper = plan_.cache_writes.find(path); upper != plan_.cache_writes.end())
    return layers.try_child(upper->second);
  const Grant* grant = plan_.grant_at(path);
  const auto folder = grant != nullptr ? private_folders_.find(grant->path) : private_folders_.end();
  if (folder == private_folders_.end() || !folder->second) return {};
  const std::string below = path == grant->path ? "." : std::string(relative_to(path, grant->path));
  return Dir(open_resolved(folder->second.fd(), below.c_str(), O_RDONLY | O_DIRECTORY,
                           RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV));
}

void CacheKeeper::keep(const Dir& sandbox, bool has_files_in_memory) noexcept {
  if (!has_files_in_memory && !plan_.is_live) private_folders_.clear();
  try {
    if (facts_.kept_caches.empty()) return;
    const auto is_warm = [](const HostCache& cache) { return !cache.kept.empty(); };
    // The folder's time tells `gc` when it was last of use.
    if (std::any_of(facts_.caches.begin(), facts_.caches.end(), is_warm))
      ::utimensat(AT_FDCWD, facts_.kept_caches.c_str(), nullptr, 0);
    const Dir layers = sandbox.make_child(layers_folder_name);
    const auto was_written = [&](const HostCache& cache) { return !writes_to(cache, layers).list(1).empty(); };
    if (std::any_of(facts_.caches.begin(), facts_.caches.end(), was_written)) {
      const Dir kept = Dir::create(facts_.kept_caches, 0700);
      // Go makes its cache read-only, and moving a folder takes the right to write in it.
      run_in_child([&] {
        if (::flock(kept.number(), LOCK_EX) != 0) fail_errno("cannot lock the kept caches");
        if (::geteuid() != 0) gain_owner_capabilities();
        const auto& all_known = host_knowledge().caches;
        for (const HostCache& cache : facts_.caches) {
          const auto known = std::find_if(all_known.begin(), all_known.end(),
                                          [&](const KnownCache& any) { return any.name == cache.name; });
          if (Dir written = writes_to(cache, layers))
            keep_cache(std::move(written), *known, layers, kept, plan_.cache_writes.contains(cache.place.path));
        }
        return std::string();
      });
    }
  } catch (const std::exception&) {
    // The next task downloads it again.
  }
}

Strings advice_on_downloads(const std::string& kept, const Strings& applied, bool is_running) {
  Strings remedies;
  for (const KnownCache& known : host_knowledge().caches) {
    if (known.remedy.empty() || contains(remedies, known.remedy)) continue;
    const PatternSet lists(known.lists);
    const auto is_list = [&](const std::string& path) {
      return lists.may_end_in("", name_of(path)) && lists.matches(PathNames(path), false) &&
             !contains(path, "node_modules/");
    };
    if (std::any_of(applied.begin(), applied.end(), is_list) &&
        (is_running || holds_content(Dir::try_open(join_path(kept, known.name)), deepest_cache)))
      remedies.push_back(known.remedy);
  }
  for (std::string& remedy : remedies)
    remedy = cat("what the sandbox downloaded stays out of your caches; run `", remedy, "` to have it here too");
  return remedies;
}

CacheSizes collect_caches(const std::string& state_directory, const std::string& owner, const CacheBounds& bounds) {
  const std::string path = kept_caches_of(state_directory, owner);
  const Dir all = Dir::try_open(path);
  struct Kept {
    std::int64_t used_ns;
    std::uint64_t bytes;
    std::string name;
  };
  std::vector<Kept> found;
  CacheSizes sizes;
  for (const DirEntry& entry : all.list()) {
    const Dir folder = all.try_child(entry.name);
    if (!folder) continue;
    // The workload may have closed a folder.
    const std::string bytes = run_in_child([&] {
      if (::geteuid() != 0) gain_owner_capabilities();
      return cat(cache_bytes_in(folder, deepest_cache));
    });
    found.push_back({to_nanoseconds(folder.status().st_mtim), parse_number(bytes).value_or(0), entry.name});
    sizes.remaining_bytes += found.back().bytes;
  }
  std::sort(found.begin(), found.end(), [](const Kept& a, const Kept& b) { return a.used_ns < b.used_ns; });
  for (const auto& [used_ns, bytes, name] : found) {
    const auto age_ms = static_cast<std::uint64_t>(std::max<std::int64_t>(0, wall_clock_ns() - used_ns)) / 1'000'000;
    if ((age_ms < bounds.oldest_ms && sizes.remaining_bytes <= bounds.most_bytes) ||
        bounds.spared.contains(join_path(path, name)))
      continue;
    if (!bounds.is_dry_run) {
      // Half a cache is worse than none, so it leaves its name first.
      const std::string gone = name.ends_with(".gone") ? name : name + ".gone";
      if (gone != name) all.remove_tree(gone);
      if (::renameat(all.number(), name.c_str(), all.number(), gone.c_str()) != 0) continue;
      all.remove_tree(gone);
    }
    sizes.freed_bytes += bytes;
    sizes.remaining_bytes -= bytes;
  }
  return sizes;
}

}  // namespace remand
