// `--engine slurm`, on the submitter's side: packs of tasks go out as job arrays, and results come back
// through the shared filesystem. Slurm decides what runs where and when.
#pragma once

#include <optional>
#include <string>

#include "batch/interruption.hpp"
#include "batch/results.hpp"

namespace remand {

struct SlurmOptions {
  // Jobs at once.
  std::optional<std::size_t> width;
  std::optional<std::size_t> pack;
  std::optional<std::string> node_directory;
  Strings sbatch_options;
};

// Returns when each task of the queue has a result, or on an interruption. No job is left either way.
void run_on_slurm(const std::string& queue_path, const BatchTerms& terms, const SlurmOptions& options, Results& results,
                  Interruption& interruption);

// Cancels the jobs that are still writing to this folder, and takes the results that they have posted.
void settle_slurm_jobs(Results& results);

}  // namespace remand
