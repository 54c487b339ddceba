// `apply --interactive`: questions on standard error, answers on standard input.
#pragma once

#include "apply/selection.hpp"
#include "report/terminal_diff.hpp"

namespace remand {

// Asks about each change that the wishes would take, and adds the answers to them. False when the
// reviewer quits.
bool interview(const SealedChanges& sealed, const std::vector<Fate>& fates, DiffStyle style, Wishes& wishes);

}  // namespace remand
