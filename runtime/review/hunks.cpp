#include "review/hunks.hpp"

#include <git2.h>

#include "review/libgit2.hpp"
#include "review/text_content.hpp"

namespace remand {

std::string Hunk::header() const {
  const auto range = [](int start, int count) { return count == 1 ? cat(start) : cat(start, ',', count); };
  return cat("@@ -", range(old_start, old_count), " +", range(new_start, new_count), " @@");
}

std::optional<std::vector<Hunk>> diff_states(const ChangeSet& set, const FileState& before, const FileState& after) {
  if (before.content == after.content) return std::vector<Hunk>{};
  const auto old_text = load_text(set, before);
  const auto new_text = old_text ? load_text(set, after) : std::nullopt;
  if (!new_text) return std::nullopt;
  return diff_texts(*old_text, *new_text);
}

std::vector<Hunk> diff_texts(std::string_view before, std::string_view after) {
  start_libgit2();
  using Hunks = std::vector<Hunk>;
  const auto on_hunk = [](const git_diff_delta*, const git_diff_hunk* hunk, void* hunks) {
    static_cast<Hunks*>(hunks)->push_back({hunk->old_start, hunk->old_lines, hunk->new_start, hunk->new_lines, {}});
    return 0;
  };
  const auto on_line = [](const git_diff_delta*, const git_diff_hunk*, const git_diff_line* line, void* hunks) {
    // The other origins are notes about a missing newline, which the text itself shows.
    if (contains("+- ", {&line->origin, 1}))
      static_cast<Hunks*>(hunks)->back().lines.push_back({line->origin, {line->content, line->content_len}});
    return 0;
  };
  git_diff_options options{};
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
  Hunks hunks;
  check_libgit2(git_diff_buffers(before.data(), before.size(), "a", after.data(), after.size(), "b", &options, nullptr,
                                 nullptr, on_hunk, on_line, &hunks));
  return hunks;
}

}  // namespace remand
