#include "git/ignore.hpp"

#include "base/path.hpp"
#include "base/text.hpp"

namespace remand::git {

IgnoreFile::IgnoreFile(std::string_view text) {
  for (auto line : split(text, '\n')) {
    line = trim(line);
    const bool is_negated = line.starts_with('!');
    if (is_negated) line.remove_prefix(1);
    if (line.ends_with('/')) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    // "build/**" and "build/*" name what a folder holds, and other lines may take some of that back.
    if (line.ends_with("/**")) line.remove_suffix(1);
    patterns_.push_back({contains(line, "/") ? std::string(relative_to(line, "")) : cat("**/", line), is_negated});
  }
}

std::optional<bool> IgnoreFile::ignores(std::string_view folder) const {
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if (glob_matches(pattern->glob, folder)) return !pattern->is_negated;
  }
  return std::nullopt;
}

}  // namespace remand::git
