// Measuring the writable layers. A child does it, because a million files take seconds and because
// only a namespace's capabilities open a folder that the workload has closed.
#pragma once

#include "base/dir.hpp"

namespace remand {

// Every name counts for at least this, so that one figure bounds both bytes and inodes.
inline constexpr std::uint64_t least_bytes_per_name = 4096;

class DiskScan {
 public:
  // Counts what has changed since `since_ns`, so a copy of the workspace is free until it is written.
  // Stops once the sum is above `enough`.
  DiskScan(const std::string& tree, std::int64_t since_ns, std::uint64_t enough);
  DiskScan(const DiskScan&) = delete;
  DiskScan& operator=(const DiskScan&) = delete;
  ~DiskScan();

  // Readable when the answer is there.
  FdView done() const { return answer_; }
  // Waits. Throws for a tree that cannot be measured.
  std::uint64_t result() const;

 private:
  pid_t child_;
  Fd answer_;
};

}  // namespace remand
