// What a workspace's tasks add to the package managers' caches. It is kept in the state directory, and lies over the
// host's caches for the later tasks of that workspace and owner.
#pragma once

#include <set>

#include "base/dir.hpp"
#include "plan/plan.hpp"

namespace remand {

class CacheKeeper {
 public:
  // While the jail stands. A cache that has no overlay lies in a private folder, which the root no longer leads to once
  // init is gone. The arguments must outlive this.
  CacheKeeper(const HostFacts& facts, const Plan& plan, FdView root);

  // Once no process of the sandbox is left, and before its layers are removed. What cannot be kept is only a cache, so
  // this never fails. Without `has_files_in_memory`, the private folders are not looked into.
  void keep(const Dir& sandbox, bool has_files_in_memory) noexcept;

 private:
  Dir writes_to(const HostCache& cache, const Dir& layers) const;

  const HostFacts& facts_;
  const Plan& plan_;
  std::map<std::string, Dir> private_folders_;
};

// What to run on the host after an apply of these paths, for what the workspace's sandboxes downloaded. `kept` is their
// folder. A sandbox that still runs has kept nothing yet, so there any cache may have gained something.
Strings advice_on_downloads(const std::string& kept, const Strings& applied, bool is_running);

struct CacheBounds {
  std::uint64_t oldest_ms = UINT64_MAX;
  std::uint64_t most_bytes = UINT64_MAX;
  // The folders that running sandboxes use.
  std::set<std::string> spared;
  bool is_dry_run = false;
};
struct CacheSizes {
  std::uint64_t freed_bytes = 0;
  std::uint64_t remaining_bytes = 0;
};
// Removes the owner's caches, a workspace at a time and the least recently used first.
CacheSizes collect_caches(const std::string& state_directory, const std::string& owner, const CacheBounds& bounds);

}  // namespace remand
