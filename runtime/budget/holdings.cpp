#include "budget/holdings.hpp"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/units.hpp"
#include "budget/census.hpp"
#include "budget/fields.hpp"

namespace remand {
namespace {

// Zero for equal, 1 and 2 for an order that means nothing else, and negative when it cannot be told.
long compare(pid_t first, pid_t second, kcmp_type what) { return ::syscall(SYS_kcmp, first, second, what, 0, 0); }

// The kernel's own tmpfs, behind memfds, System V segments and shared anonymous mappings.
dev_t shared_memory_device() {
  static const dev_t device = [] {
    const Fd sample(::memfd_create("sample", MFD_CLOEXEC));
    Status status{};
    ::fstat(sample.number(), &status);
    return status.st_dev;
  }();
  return device;
}

std::vector<Status> open_files_of(const Dir& proc, pid_t thread) {
  std::vector<Status> files;
  Status status{};
  if (const Dir links = proc.try_child(cat(thread, "/fd"))) {
    for (const auto& link : links.list()) {
      if (::fstatat(links.number(), link.name.c_str(), &status, 0) == 0) files.push_back(status);
    }
    return files;
  }
  // A process that makes itself undumpable closes that folder, but not this way.
  const Fd process(::syscall(SYS_pidfd_open, thread, 0));
  for (const auto& entry : proc.try_child(cat(thread, "/fdinfo")).list()) {
    const Fd copy(::syscall(SYS_pidfd_getfd, process.number(), parse_number(entry.name).value_or(0), 0));
    if (copy && ::fstat(copy.number(), &status) == 0) files.push_back(status);
  }
  return files;
}

std::uint64_t shared_mappings_in(std::string_view smaps, const NamelessFiles& files) {
  std::uint64_t kibibytes = 0;
  bool counts = false;
  for (const auto line : split(smaps, '\n')) {
    if (counts) kibibytes += field_of(line, "Pss:");
    // A mapping starts with "ADDRESSES PERMISSIONS OFFSET MAJOR:MINOR INODE NAME".
    const auto fields = words(line);
    if (fields.size() < 5 || fields[0].ends_with(':')) continue;
    const auto device = split(fields[3], ':');
    counts = fields.size() > 5 && !fields[5].starts_with("/SYSV") &&
             !files.memfds.contains(parse_number(fields[4]).value_or(0)) &&
             makedev(parse_number(device.front(), 16).value_or(0), parse_number(device.back(), 16).value_or(0)) ==
                 shared_memory_device();
  }
  return kibibytes * kibibyte;
}

// Between vfork and exec, two processes have one address space. Keeps `seen` in the kernel's order.
bool is_new_address_space(pid_t thread, std::vector<pid_t>& seen) {
  const auto place =
      std::partition_point(seen.begin(), seen.end(), [&](pid_t other) { return compare(other, thread, KCMP_VM) == 1; });
  if (place != seen.end() && compare(*place, thread, KCMP_VM) == 0) return false;
  seen.insert(place, thread);
  return true;
}

}  // namespace

ProcessTree processes_below(pid_t init) {
  const Dir proc = Dir::open("/proc");
  ProcessTree tree;
  // An orphan can be met under its parent and again under init.
  std::set<pid_t> seen;
  for (std::vector<pid_t> waiting{init}; !waiting.empty();) {
    const pid_t pid = waiting.back();
    waiting.pop_back();
    std::vector<pid_t> threads;
    for (const auto& entry : proc.try_child(cat(pid, "/task")).list()) {
      threads.push_back(static_cast<pid_t>(parse_number(entry.name).value_or(0)));
      const std::string children = read_process_file(proc, cat(pid, "/task/", entry.name, "/children"));
      for (const auto word : words(children)) {
        const auto child = static_cast<pid_t>(parse_number(word).value_or(0));
        if (seen.insert(child).second) waiting.push_back(child);
      }
    }
    if (pid != init && !threads.empty()) tree.push_back(std::move(threads));
  }
  return tree;
}

NamelessFiles find_nameless_files(const ProcessTree& tree, dev_t tmpfs, std::int64_t since_ns) {
  const Dir proc = Dir::open("/proc");
  NamelessFiles found;
  std::set<std::pair<dev_t, ino_t>> seen;
  const auto count = [&](const Status& file) {
    if (!S_ISREG(file.st_mode) || file.st_nlink != 0 || file.st_dev == tmpfs ||
        !seen.emplace(file.st_dev, file.st_ino).second)
      return;
    const std::uint64_t bytes = file.st_blocks * 512;
    if (file.st_dev == shared_memory_device()) {
      found.memfd_bytes += bytes;
      found.memfds.insert(file.st_ino);
    } else if (to_nanoseconds(file.st_ctim) >= since_ns) {
      found.disk_bytes += bytes;
    }
  };
  pid_t last = 0;
  for (const auto& threads : tree) {
    for (const pid_t thread : threads) {
      // A thread can have descriptors of its own, and gVisor's processes share theirs.
      if (compare(std::exchange(last, thread), thread, KCMP_FILES) == 0) continue;
      for (const Status& file : open_files_of(proc, thread)) count(file);
    }
  }
  return found;
}

std::optional<std::uint64_t> mapped_bytes(const ProcessTree& tree, const NamelessFiles& files) {
  if (::access("/proc/thread-self/children", F_OK) != 0) return std::nullopt;
  const Dir proc = Dir::open("/proc");
  std::vector<pid_t> address_spaces;
  std::uint64_t bytes = 0;
  for (const auto& threads : tree) {
    for (const pid_t thread : threads) {
      const std::string status = read_process_file(proc, cat(thread, "/status"));
      if (!contains(status, "\nRssAnon:")) continue;
      if (!is_new_address_space(thread, address_spaces)) break;
      // The sums are closed for a process that runs a program which the caller may not read.
      const std::string sums = read_process_file(proc, cat(thread, "/smaps_rollup"));
      const bool is_closed = sums.empty() && errno == EACCES;
      bytes += kibibyte * (is_closed ? field_of(status, "RssAnon:") + field_of(status, "RssShmem:")
                                     : field_of(sums, "Pss_Anon:") + field_of(sums, "SwapPss:"));
      bytes += kibibyte * field_of(status, "VmPTE:");
      if (field_of(sums, "Pss_Shmem:") != 0)
        bytes += shared_mappings_in(read_process_file(proc, cat(thread, "/smaps")), files);
      break;
    }
  }
  return bytes;
}

std::uint64_t system_v_bytes(FdView table) {
  if (!table) return 0;
  ::lseek(table.number(), 0, SEEK_SET);
  const std::string text = read_all(table, "the table of System V segments");
  std::uint64_t bytes = 0;
  for (const auto line : split(text, '\n')) {
    // The last two columns are the resident and the swapped bytes.
    const auto fields = words(line);
    if (fields.size() > 2)
      bytes += parse_number(fields.back()).value_or(0) + parse_number(fields.end()[-2]).value_or(0);
  }
  return bytes;
}

}  // namespace remand
