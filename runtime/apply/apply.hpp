// `apply` and `undo`, without their command lines.
#pragma once

#include "apply/selection.hpp"
#include "apply/transaction.hpp"

namespace remand {

struct ApplyReport {
  // Nothing was changed if there is one.
  std::vector<Conflict> conflicts;
  // Conflicts that were left for later, while the other changes were applied.
  std::vector<Conflict> skipped;
  // What this apply took, and what it left out although it was asked for.
  std::vector<const Change*> applied;
  std::vector<LeftOut> left_out;
  Strings merged;
  Strings notes;
  // The changes that are still to be applied, for whatever reason.
  std::size_t remaining = 0;
  // False when the host already had all that was asked for.
  bool changed_host = false;
  // The files that got only another time.
  std::size_t retimed = 0;
  // Another apply or undo of this sandbox came after the changes were read, so nothing was done.
  bool was_overtaken = false;
};

// The entries that the applies so far have taken whole.
std::vector<Fate> fates_so_far(const SandboxFolder& folder, const ChangeSet& set);

// The token of the last apply that stands. Empty when there is none.
std::string last_apply_token(const SandboxFolder& folder);

// `last_token` is from before `sealed` was read.
ApplyReport apply_changes(const Store& store, const SandboxFolder& folder, const SealedChanges& sealed,
                          const std::string& last_token, const Wishes& wishes, const Notify& notify);

struct UndoReport {
  std::vector<Conflict> conflicts;
  std::size_t restored = 0;
  // Earlier applies of this sandbox, which still stand.
  std::size_t applies_left = 0;
  Strings notes;
};

// Reverses the sandbox's last apply.
UndoReport undo_last_apply(const Store& store, const SandboxFolder& folder, const Notify& notify);

}  // namespace remand
