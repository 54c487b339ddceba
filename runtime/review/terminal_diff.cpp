#include "review/terminal_diff.hpp"

#include <algorithm>
#include <map>

#include "base/path.hpp"
#include "base/units.hpp"
#include "review/git_paths.hpp"
#include "review/hunks.hpp"

namespace remand {
namespace {

constexpr std::string_view bold = "1";
constexpr std::string_view red = "31";
constexpr std::string_view green = "32";
constexpr std::string_view yellow = "33";
constexpr std::string_view cyan = "36";

std::string permissions(const FileState& state) { return to_octal(state.mode & 07777); }

// What the lines of a diff do not show.
std::string remarks_on(const Change& change) {
  const FileState& before = change.before();
  const FileState& after = change.after();
  if (!after.exists()) return before.is_symlink() ? " (symlink)" : "";
  if (!before.exists()) {
    if (!after.is_file() && !after.is_directory()) return cat(" (", after.type_name(), ')');
    const mode_t usual = after.is_directory() ? 0755 : 0644;
    return (after.mode & 07757) == usual ? "" : cat(" (mode ", permissions(after), ')');
  }
  if ((before.mode & S_IFMT) != (after.mode & S_IFMT))
    return cat(" (", before.type_name(), " -> ", after.type_name(), ')');
  if (after.is_symlink()) return " (symlink)";
  return before.mode == after.mode ? "" : cat(" (mode ", permissions(before), " -> ", permissions(after), ')');
}

class DiffPrinter {
 public:
  DiffPrinter(const ChangeSet& set, DiffStyle style, BufferedWriter& out) : set_(set), style_(style), out_(out) {}

  void print(const std::vector<Change>& changes) {
    const GitPaths git_paths(set_);
    std::map<std::string, std::size_t> git_data;
    std::vector<const Change*> shown;
    for (const auto& change : changes) {
      if (change.is_git_data && change.flags.empty()) {
        const Entry directory{.root = change.entry->root,
                              .path = std::string(git_paths.locate(*change.entry)->directory)};
        ++git_data[set_.name_of(directory)];
      } else {
        shown.push_back(&change);
      }
    }
    const auto risk = [](const Change* change) { return change->is_held() ? 2 : change->flags.empty() ? 0 : 1; };
    std::stable_sort(shown.begin(), shown.end(), [&](const Change* a, const Change* b) { return risk(a) > risk(b); });
    for (const Change* change : shown) print_change(*change);
    for (const auto& [directory, count] : git_data) {
      out_.write(paint(bold, cat("git data  ", printable(directory), '/')), " (", counted(count, "file"),
                 ": objects, refs, logs, index)\n", gap());
    }
    out_.write(tally(changes), "\nchange set ", set_.digest, '\n');
  }

 private:
  std::string paint(std::string_view colour, const std::string& text) const {
    return style_.coloured ? cat("\033[", colour, 'm', text, "\033[0m") : text;
  }

  std::string_view gap() const { return style_.stat_only ? "" : "\n"; }

  void print_change(const Change& change) {
    const auto hunks = diff_states(set_, change.before(), change.after());
    std::string kind(change.kind_name());
    kind.resize(10, ' ');
    out_.write(paint(bold, kind + title_of(set_, change)), remarks_on(change), extent_of(change, hunks), '\n');
    for (const auto& flag : change.flags) {
      out_.write("  ", paint(flag.holds ? red : yellow, cat(flag.holds ? "held" : "flag", " [", flag.rule, ']')), ' ',
                 printable_line(flag.reason), '\n');
    }
    if (hunks && !style_.stat_only) {
      for (const auto& hunk : *hunks) print_hunk(hunk, change);
    }
    out_.write(gap());
  }

  std::string extent_of(const Change& change, const std::optional<std::vector<Hunk>>& hunks) const {
    if (!hunks)
      return cat("  binary or large, ", describe_size(change.before().content.size), " -> ",
                 describe_size(change.after().content.size));
    std::size_t added = 0;
    std::size_t removed = 0;
    for (const auto& hunk : *hunks) {
      for (const auto& line : hunk.lines) {
        added += line.origin == '+' ? 1 : 0;
        removed += line.origin == '-' ? 1 : 0;
      }
    }
    return hunks->empty() ? "" : cat("  ", paint(green, cat('+', added)), ' ', paint(red, cat('-', removed)));
  }

  void print_hunk(const Hunk& hunk, const Change& change) {
    out_.write(paint(cyan, hunk.header()), '\n');
    for (const auto& [origin, text] : hunk.lines) {
      const bool has_newline = text.ends_with('\n');
      const std::string line =
          origin + printable_line(std::string_view(text).substr(0, text.size() - (has_newline ? 1 : 0)));
      out_.write(origin == ' ' ? line : paint(origin == '+' ? green : red, line), '\n');
      if (!has_newline && !(origin == '+' ? change.after() : change.before()).is_symlink())
        out_.write("\\ No newline at end of file\n");
    }
  }

  const ChangeSet& set_;
  DiffStyle style_;
  BufferedWriter& out_;
};

}  // namespace

void write_terminal_diff(const ChangeSet& set, const std::vector<Change>& changes, DiffStyle style,
                         BufferedWriter& out) {
  DiffPrinter(set, style, out).print(changes);
}

}  // namespace remand
