// The commits that were made inside, read from the change set's objects.
#pragma once

#include "git/objects.hpp"
#include "review/change.hpp"
#include "review/git_refs.hpp"
#include "review/rules.hpp"

namespace remand {

// Flags a commit that has a file which a rule holds. The commit itself lands.
inline constexpr std::string_view committed_rule = "committed";
// The same for the index, and for what it stages that no diff shows.
inline constexpr std::string_view staged_rule = "staged";

struct CommittedFile {
  std::string path;
  // False when the diff of the working tree does not show this content.
  bool is_in_working_tree = false;
  bool is_deleted = false;

  // For one that is not in the working tree.
  std::string_view remark() const {
    return is_deleted ? "deleted by the commit, which the diff does not show"
                      : "committed with content or a mode that the diff does not show";
  }
};

struct NewCommit {
  std::string id;
  git::Commit commit;
  // The loose object or the pack that it lies in.
  const Entry* entry = nullptr;
  // Those with content that no earlier commit had, and any other change that the working tree does not show.
  std::vector<CommittedFile> files;
};

struct History {
  Repository repository;
  std::vector<RefMove> refs;
  // Parents first.
  std::vector<NewCommit> commits;
  std::vector<std::pair<const Entry*, Flag>> flags;
};

// `rules` has the manifest's `protect` among them.
History read_history(const TreeView& view, Repository repository, const Rules& rules);

// For `diff --json`.
Json to_json(const ChangeSet& set, const std::vector<History>& histories);

}  // namespace remand
