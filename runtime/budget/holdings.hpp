// A close look at what a sandbox's processes hold. It costs more than a census, and needs the
// host's pids.
#pragma once

#include <set>

#include "base/dir.hpp"

namespace remand {

// Each process below init, as the ids of its threads.
using ProcessTree = std::vector<std::vector<pid_t>>;
ProcessTree processes_below(pid_t init);

// Files that are open and have no name, so that no walk of a tree finds them.
struct NamelessFiles {
  std::uint64_t disk_bytes = 0;
  std::uint64_t memfd_bytes = 0;
  std::set<ino_t> memfds;
};

// Leaves out those on `tmpfs`, which counts its own, and those unchanged since `since_ns`, which are the host's.
NamelessFiles find_nameless_files(const ProcessTree& tree, dev_t tmpfs, std::int64_t since_ns);

// Counts each page once, however many processes share it. Leaves out what is counted elsewhere:
// files in tmpfs, the open memfds and System V segments. Nothing when the kernel will not tell.
std::optional<std::uint64_t> mapped_bytes(const ProcessTree& tree, const NamelessFiles& files);

// `table` is /proc/sysvipc/shm, opened inside the sandbox.
std::uint64_t system_v_bytes(FdView table);

}  // namespace remand
