// A Slurm job of a batch, and what passes between it and the submitter through the run's folder:
//
//   brief        the caller's options, directory and environment, under a one-time pad
//   packs/NAME   the tasks of one job
//   inbox/X      a bundle, and then X.result
//
// The pad is in the job's script. So a secret's value is neither in Slurm's records nor on the shared disk.
#pragma once

#include <optional>
#include <string>

#include "base/dir.hpp"
#include "batch/tasks.hpp"

namespace remand {

inline constexpr const char* packs_folder_name = "packs";
inline constexpr const char* inbox_folder_name = "inbox";
inline constexpr std::string_view inbox_result_suffix = ".result";

// Returns the pad.
std::string write_job_brief(const Dir& run, const BatchTerms& terms, const std::optional<std::string>& node_directory);

// Element N of the array runs the pack named `group`-(`first` + N).
std::string job_script(const std::string& run_path, const std::string& group, std::size_t first,
                       const std::string& pad);

// On a node. The pad is standard input.
int run_slurm_job(const std::string& run_path, const std::string& pack);

}  // namespace remand
