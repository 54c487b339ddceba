// Runs tasks on this machine, each in a forked process that does what `run`, `export` and `discard` do.
#pragma once

#include <functional>
#include <string>

#include "batch/interruption.hpp"
#include "batch/scratch.hpp"
#include "batch/tasks.hpp"

namespace remand {

struct PoolOptions {
  std::size_t width = 1;
  // The folder in which bundles are written, under names that no other pool uses.
  std::string drafts;
  // More fields for each result.
  Json about = Json::object();
  // Takes each result, and the path that its bundle has if there is one.
  std::function<void(std::string_view line, const std::string& bundle_draft)> deliver;
};

// Returns when the queue is done, or on an interruption. A task that this cuts short has no result.
void run_pool(TaskQueue& queue, const BatchTerms& terms, const Scratch& scratch, const PoolOptions& options,
              Interruption& interruption);

}  // namespace remand
