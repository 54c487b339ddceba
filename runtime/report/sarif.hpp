// `diff --sarif`: the holds and flags as SARIF 2.1.0, which code scanning services read.
#pragma once

#include "review/change.hpp"

namespace remand {

// A hold is an error and a flag a warning. Nothing is folded.
Json to_sarif(const std::string& sandbox_id, const ChangeSet& set, const std::vector<Change>& changes);

}  // namespace remand
