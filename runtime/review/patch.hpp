// The change set as a patch for `git apply`.
#pragma once

#include <functional>

#include "review/change.hpp"

namespace remand {

// Gives `write` the patch in pieces. Returns a sentence for each kind of change that is left out.
Strings write_patch(const ChangeSet& set, const std::vector<Change>& changes, const Strings& allowances,
                    const std::function<void(std::string_view)>& write);

}  // namespace remand
