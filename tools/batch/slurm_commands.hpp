// Slurm's own programs, found on PATH. They get none of the caller's environment that could hold a secret.
#pragma once

#include <cstdint>
#include <string>

#include "base/text.hpp"

namespace remand {

struct ClusterFacts {
  std::size_t largest_array = 0;
  // A cluster that does not count its nodes' disks refuses every request for some.
  bool counts_disk = false;
};

ClusterFacts ask_cluster();

// Returns the job's id.
std::string submit_job(const Strings& options, std::string_view script);

struct JobStates {
  bool any_active = false;
  bool any_cancelled = false;
};

// Both are of the caller's jobs with that name.
JobStates ask_job_states(const std::string& name);
void cancel_jobs(const std::string& name);

}  // namespace remand
