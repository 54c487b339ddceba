#include "base/pattern.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/path.hpp"

namespace remand {
namespace {

constexpr std::string_view escapable = "\\*?[]{}$%~#! ";
constexpr auto nowhere = std::string_view::npos;

unsigned char fold_byte(char letter) {
  return static_cast<unsigned char>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

constexpr std::size_t longest_filtered_end = 3;

// `key` is that of the bytes before this one. Those of starts begin at zero, and those of ends at one.
std::size_t next_key(std::size_t key, char letter) { return (key * 157 + fold_byte(letter) * 43 + 11) % 4096; }

bool is_control_byte(char letter) { return static_cast<unsigned char>(letter) < ' '; }

bool is_folded_form(std::string_view folded, std::string_view text) {
  return std::equal(folded.begin(), folded.end(), text.begin(), text.end(),
                    [](char first, char second) { return static_cast<unsigned char>(first) == fold_byte(second); });
}

// `rest` starts with a character that no backslash guards.
std::string_view fault_at(std::string_view rest) {
  const char next = rest.size() > 1 ? rest[1] : '\0';
  const bool starts_capitals = next >= 'A' && next <= 'Z';
  const std::string_view name = rest.substr(0, rest.find('/'));
  if (is_control_byte(rest[0])) return "holds a control character; give each pattern an entry of its own";
  if (rest[0] == '\\' && escapable.find(next) == nowhere)
    return "holds a backslash that escapes nothing; folders are separated by \"/\"";
  if ((rest[0] == '$' && (starts_capitals || next == '{' || next == '(')) ||
      (rest[0] == '%' && starts_capitals && name.ends_with('%')))
    return "holds a variable, and none is expanded; \"~/\" is the home directory";
  if (rest[0] == '{' && contains(rest, "}") && contains(rest.substr(0, rest.find('}')), ","))
    return "holds braces, which are not expanded; give each alternative an entry of its own";
  if (rest[0] == '[' && name.find(']', 2) == nowhere) return "holds a \"[\" that is not closed";
  return {};
}

std::vector<std::string_view> pattern_pieces(std::string_view pattern) {
  std::vector<std::string_view> parts = split(pattern, '/');
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  const auto is_repeat = [](std::string_view first, std::string_view next) { return first == "**" && next == "**"; };
  parts.erase(std::unique(parts.begin(), parts.end(), is_repeat), parts.end());
  return parts;
}

Strings pattern_parts(std::string_view pattern) {
  const auto pieces = pattern_pieces(pattern);
  return {pieces.begin(), pieces.end()};
}

std::string_view without_trailing_blanks(std::string_view pattern) {
  while (pattern.ends_with(' ') && !pattern.ends_with("\\ ")) pattern.remove_suffix(1);
  return pattern;
}

}  // namespace

std::optional<std::string> pattern_fault(std::string_view pattern) {
  const auto fault = [&](std::string_view cause) {
    return cat("the pattern \"", printable_line(pattern), "\" ", cause);
  };
  if (pattern.starts_with('!')) return fault("is an exception, and there are none; name what is meant more narrowly");
  if (pattern.starts_with('#')) return fault("is a comment to git; a backslash before the \"#\" makes it a name");
  if (pattern.starts_with(' ')) return fault("starts with a blank");
  if (pattern.starts_with('~') && pattern.size() > 1 && pattern[1] != '/' && contains(pattern, "/"))
    return fault("names another user's home; use an absolute path");
  if (contains(pattern_parts(pattern), "..")) return fault("must not contain \"..\"; use an absolute path");
  for (std::size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2 : 1) {
    if (const auto cause = fault_at(pattern.substr(at)); !cause.empty()) return fault(cause);
  }
  return std::nullopt;
}

bool is_anchored(std::string_view pattern) {
  return contains(pattern.substr(0, pattern.find_last_not_of('/')), "/") && !pattern.starts_with("**/");
}

std::string normalise_pattern(std::string_view pattern) {
  pattern = without_trailing_blanks(pattern);
  const std::string names = join(pattern_parts(pattern), "/");
  if (names.empty()) return "";
  const std::string_view start = pattern.starts_with('/')                      ? "/"
                                 : is_anchored(pattern) && !is_anchored(names) ? "./"
                                                                               : "";
  return cat(start, names, pattern.ends_with('/') ? "/" : "");
}

std::string literal_pattern(std::string_view path) {
  std::string pattern;
  for (const char letter : path) {
    if (contains("\\*?[{$%", std::string_view(&letter, 1))) pattern += '\\';
    pattern += is_control_byte(letter) ? '?' : letter;
  }
  if (pattern.ends_with(' ')) pattern.insert(pattern.size() - 1, "\\");
  return pattern;
}

std::optional<std::string> literal_path(std::string_view pattern) {
  std::string path;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (has_wildcard(pattern.substr(at, 1))) return std::nullopt;
    if (pattern[at] == '\\' && at + 1 < pattern.size()) ++at;
    path += pattern[at];
  }
  return path;
}

bool pattern_includes(std::string_view wide, std::string_view narrow) {
  if (wide == narrow) return true;
  if ((wide.starts_with('/') != narrow.starts_with('/')) || (is_anchored(wide) && !is_anchored(narrow))) return false;
  // A wildcard of `narrow` is tried as a name. Only `*` is sure to match whatever that stands for.
  const Strings parts = pattern_parts(narrow);
  const bool is_plain = wide.find_first_of("?[]\\") == nowhere;
  std::string path;
  for (const std::string& part : parts) {
    const auto name = literal_path(part);
    if (!name && !is_plain) break;
    if (part == "**" && is_anchored(wide)) break;
    if (part == "**") {
      path.clear();
      continue;
    }
    path = join_path(path, name.value_or(part));
    const bool is_directory = &part != &parts.back() || narrow.ends_with('/');
    if (PatternSet({std::string(wide)}).matches(PathNames(path), is_directory)) return true;
  }
  return false;
}

PatternSet::Part::Part(std::string_view text) : glob(text), folded(lowercase(text)) {
  const auto is_special = [](char letter) { return letter == '*' || letter == '?' || letter == '\\'; };
  const auto ends_head = [&](char letter) { return is_special(letter) || letter == '['; };
  const auto ends_tail = [&](char letter) { return is_special(letter) || letter == ']'; };
  head.assign(folded.begin(), std::find_if(folded.begin(), folded.end(), ends_head));
  tail.assign(std::find_if(folded.rbegin(), folded.rend(), ends_tail).base(), folded.end());
}

bool PatternSet::Part::fits_ends_of(std::string_view name) const {
  return name.size() >= std::max(head.size(), tail.size()) && is_folded_form(head, name.substr(0, head.size())) &&
         is_folded_form(tail, name.substr(name.size() - tail.size()));
}

bool PatternSet::Part::matches(const PathNames& path, std::size_t name) const {
  // A name may hold "[" for its own sake, as the routes of web frameworks do.
  if (path.names()[name] == folded) return true;
  if (head.size() == folded.size() || !fits_ends_of(path.names()[name])) return false;
  const std::string given(path.unfolded(name));
  // Folding narrows a class such as [!A-Z].
  return ::fnmatch(glob.c_str(), given.c_str(), FNM_CASEFOLD) == 0 ||
         (contains(glob, "[") && ::fnmatch(glob.c_str(), given.c_str(), 0) == 0);
}

PatternSet::PatternSet(const Strings& patterns) {
  patterns_.reserve(patterns.size());
  spellings_.reserve(patterns.size());
  for (const std::string& pattern : patterns) add(pattern);
}

void PatternSet::add(std::string_view pattern) {
  pattern = without_trailing_blanks(pattern);
  auto names = pattern_pieces(pattern);
  Pattern added{.is_anchored = is_anchored(pattern), .wants_directory = pattern.ends_with('/')};
  if (names.size() > 1 && names.front() == "**") {
    names.erase(names.begin());
    added.is_anchored = false;
  }
  if (names.empty()) return;
  std::string& spelling = spellings_.emplace_back();
  for (const std::string_view name : names) append(spelling, spelling.empty() ? "" : "/", name);
  // To cover all that a folder holds is to cover the folder.
  if (names.back() == "**" && names.size() > 1) {
    names.pop_back();
    added.wants_directory = true;
  }
  if (names.back() == "**") names.back() = "*";
  added.parts.reserve(names.size());
  for (const std::string_view name : names) added.parts.emplace_back(name);

  const Part& last = added.parts.back();
  const bool is_by_start = last.head.size() >= std::min(last.tail.size(), longest_filtered_end);
  const std::string& bytes = is_by_start ? last.head : last.tail;
  std::size_t key = is_by_start ? 0 : 1;
  for (std::size_t at = 0; at < std::min(bytes.size(), longest_filtered_end); ++at)
    key = next_key(key, bytes[is_by_start ? at : bytes.size() - 1 - at]);
  ends_.set(key);
  patterns_.push_back(std::move(added));
}

bool PatternSet::may_end_in(std::string_view parent, std::string_view name) const {
  bool passes_filter = ends_[0];
  for (std::size_t at = 0, start = 0, end = 1; at < std::min(name.size(), longest_filtered_end); ++at) {
    start = next_key(start, name[at]);
    end = next_key(end, name[name.size() - 1 - at]);
    passes_filter = passes_filter || ends_[start] || ends_[end];
  }
  return !name.empty() && passes_filter && std::any_of(patterns_.begin(), patterns_.end(), [&](const Pattern& pattern) {
    const auto& parts = pattern.parts;
    return parts.back().fits_ends_of(name) && (parts.size() == 1 || parts[parts.size() - 2].fits_ends_of(parent));
  });
}

// The name at which a match of the path's first `names` starts. Only the latest `**` is ever revisited, which keeps a
// hostile path from costing exponential time.
std::optional<std::size_t> PatternSet::match_back(std::span<const Part> parts, bool is_anchored, const PathNames& path,
                                                  std::size_t names) {
  std::size_t left = parts.size();
  std::size_t resume_left = 0;
  std::size_t resume_names = 0;
  while (left != 0 || (is_anchored && names != 0)) {
    if (left != 0 && parts[left - 1].glob == "**") {
      resume_left = --left;
      resume_names = names;
    } else if (left != 0 && names != 0 && parts[left - 1].matches(path, names - 1)) {
      --left;
      --names;
    } else if (resume_names != 0) {
      left = resume_left;
      names = --resume_names;
    } else {
      return std::nullopt;
    }
  }
  return names;
}

std::optional<std::size_t> PatternSet::match(const PathNames& path, std::size_t names, bool is_directory) const {
  if (!may_end_in(names > 1 ? path.names()[names - 2] : "", path.names()[names - 1])) return std::nullopt;
  for (const Pattern& pattern : patterns_) {
    if ((pattern.wants_directory && !is_directory) || !pattern.parts.back().fits_ends_of(path.names()[names - 1]))
      continue;
    if (const auto start = match_back(pattern.parts, pattern.is_anchored, path, names)) return path.offset_of(*start);
  }
  return std::nullopt;
}

bool PatternSet::matches(const PathNames& path, bool is_directory) const {
  return match(path, path.names().size(), is_directory).has_value();
}

std::optional<std::size_t> PatternSet::find(const PathNames& path, bool is_directory) const {
  for (std::size_t names = 1; !empty() && names <= path.names().size(); ++names) {
    if (const auto offset = match(path, names, is_directory || names < path.names().size())) return offset;
  }
  return std::nullopt;
}

bool PatternSet::leads_through(const PathNames& path) const {
  return std::any_of(patterns_.begin(), patterns_.end(), [&](const Pattern& pattern) {
    for (std::size_t count = pattern.parts.size() - (pattern.wants_directory ? 0 : 1); count != 0; --count) {
      if (match_back(std::span(pattern.parts).first(count), pattern.is_anchored, path, path.names().size()))
        return true;
    }
    return false;
  });
}

}  // namespace remand
