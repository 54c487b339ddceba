// Refs and their logs, checked ref by ref.
#pragma once

#include "apply/edits.hpp"
#include "review/history.hpp"

namespace remand {

// `moves` are those of the history's refs that the apply takes.
void add_ref_edits(const TreeView& view, const History& history, const std::vector<RefMove>& moves, const Entry* packed,
                   EditList& list);

// The lines that the workload added to a reflog.
std::string lines_added_to(const ChangeSet& set, const Entry& reflog);

}  // namespace remand
