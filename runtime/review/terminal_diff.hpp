// The diff for people. All that the workload chose is escaped, so it is safe on any terminal.
#pragma once

#include "base/lines.hpp"
#include "review/change.hpp"

namespace remand {

struct DiffStyle {
  bool coloured = false;
  // A line for each change, and no contents.
  bool stat_only = false;
};

void write_terminal_diff(const ChangeSet& set, const std::vector<Change>& changes, DiffStyle style,
                         BufferedWriter& out);

}  // namespace remand
