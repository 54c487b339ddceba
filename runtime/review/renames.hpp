// A rename is a way to read a change set, which itself holds only what went and what came.
#pragma once

#include "review/change.hpp"

namespace remand {

// Joins each deleted file with an added one that has the same content, or at least half the same
// lines. A change with a flag is left as it is.
void pair_renames(const ChangeSet& set, std::vector<Change>& changes);

}  // namespace remand
