// The diff for people. All that the workload chose is escaped, so it is safe on any terminal.
#pragma once

#include "base/lines.hpp"
#include "report/outline.hpp"
#include "review/hunks.hpp"

namespace remand {

struct DiffStyle {
  bool coloured = false;
  // A line for each change, and no contents.
  bool stat_only = false;
};

class DiffPrinter {
 public:
  DiffPrinter(const ChangeSet& set, DiffStyle style, BufferedWriter& out) : set_(set), style_(style), out_(out) {}

  void print(const Outline& outline, const std::vector<Change>& changes);

  void print_change(const Change& change);
  void print_hunk(const Hunk& hunk, const Change& change);
  void print_repository(const GitSection& section);
  void print_fold(const Fold& fold);

 private:
  std::string paint(std::string_view colour, const std::string& text) const;
  std::string_view gap() const { return style_.stat_only ? "" : "\n"; }
  std::string extent_of(const Change& change, const std::optional<std::vector<Hunk>>& hunks) const;
  void print_commit(const NewCommit& made);

  const ChangeSet& set_;
  DiffStyle style_;
  BufferedWriter& out_;
};

}  // namespace remand
