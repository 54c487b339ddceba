// DIR/index.html: a row for each task, with those that need a reviewer first. It loads and runs nothing.
#pragma once

#include "batch/results.hpp"

namespace remand {

// A task can count as held, flagged, denied and failed at once.
struct BatchTally {
  std::size_t finished = 0;
  std::size_t failed = 0;
  std::size_t held = 0;
  std::size_t flagged = 0;
  std::size_t denied = 0;
  std::size_t pending = 0;
};

// "12 tasks: 1 held, 2 failed"
std::string describe(const BatchTally& tally);

BatchTally write_index(const Results& results, std::size_t pending);

}  // namespace remand
