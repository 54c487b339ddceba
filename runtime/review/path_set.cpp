#include "review/path_set.hpp"

#include "base/path.hpp"

namespace remand {
namespace {

std::size_t byte_of(char letter) { return static_cast<unsigned char>(letter); }

std::string longest_literal(std::string_view name) {
  std::string_view longest;
  for (const auto piece : split(name.substr(0, name.find_first_of("?[\\")), '*')) {
    if (piece.size() > longest.size()) longest = piece;
  }
  return std::string(longest);
}

}  // namespace

void PathSet::add(std::string_view pattern) {
  const bool is_anchored = pattern.starts_with('/') || pattern.starts_with("./");
  if (is_anchored) pattern.remove_prefix(pattern.find('/') + 1);
  while (!is_anchored && pattern.starts_with("**/")) pattern.remove_prefix(3);
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  spellings_.emplace_back(pattern);

  const std::string glob = lowercase(pattern);
  const std::string first = glob.substr(0, glob.find('/'));
  const Pattern& added = patterns_.emplace_back(Pattern{glob, first.substr(0, first.find_first_of("*?[\\")),
                                                        first.substr(first.find_last_of("*?]\\") + 1), is_anchored,
                                                        longest_literal(first)});
  if (!added.head.empty()) {
    first_bytes_.set(byte_of(added.head.front()));
  } else if (!added.tail.empty()) {
    last_bytes_.set(byte_of(added.tail.back()));
  } else {
    first_bytes_.set();
  }
}

std::optional<std::size_t> PathSet::find(const FoldedPath& path) const {
  std::size_t offset = 0;
  for (const auto name : path.names()) {
    if (!name.empty() && (first_bytes_[byte_of(name.front())] || last_bytes_[byte_of(name.back())])) {
      for (const auto& [glob, head, tail, is_anchored, middle] : patterns_) {
        if ((offset == 0 || !is_anchored) && name.starts_with(head) && name.ends_with(tail) && contains(name, middle) &&
            glob_covers(glob, path.from(offset)))
          return offset;
      }
    }
    offset += name.size() + 1;
  }
  return std::nullopt;
}

bool PathSet::leads_through(const FoldedPath& path) const {
  for (const auto& pattern : patterns_) {
    for (auto folder = parent_of(pattern.glob); !folder.empty() && folder != "/"; folder = parent_of(folder)) {
      if (glob_matches(cat(pattern.is_anchored ? "" : "**/", folder), path.from(0))) return true;
    }
  }
  return false;
}

}  // namespace remand
