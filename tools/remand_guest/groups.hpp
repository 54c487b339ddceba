// A job's processes. gVisor has no subreapers, so the guest's own cgroups tell one command's tree from another's.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace remand {

inline constexpr std::string_view job_group_prefix = "job-";

// Empty when it cannot be read. Unlike `Dir`, it needs no openat2, which gVisor lacks.
std::string read_text(FdView folder, const std::string& path);

// A look-up from the root waits while any rename does, and a rename waits for the supervisor, which may be waiting for
// init. So init opens this before the first job.
FdView guest_proc();

// Mounted, and then detached. They belong to init's id, which the workload lacks.
struct Hierarchies {
  Hierarchies();

  Fd pids;
  Fd cpu;
};

class JobGroup {
 public:
  JobGroup(const Hierarchies& hierarchies, std::uint32_t job, std::uint64_t most_threads);
  JobGroup(const JobGroup&) = delete;
  ~JobGroup();

  // False, with errno set, on failure.
  bool admit(pid_t process) const;
  std::vector<pid_t> processes() const;
  std::uint64_t threads() const;
  std::uint64_t cpu_us() const;
  // A page that several processes share counts for each.
  std::uint64_t resident_bytes() const;
  // To pipes and sockets too, since neither guest counts a shared file's bytes by themselves.
  std::uint64_t written_bytes() const;

 private:
  const Hierarchies& hierarchies_;
  std::string name_;
  std::uint64_t most_threads_;
};

}  // namespace remand
