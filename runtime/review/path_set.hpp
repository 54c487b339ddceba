// The path patterns of a review rule, made quick to try on a million paths.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace remand {

// A path as the patterns see it: in lower case, because some filesystems ignore case.
class FoldedPath {
 public:
  explicit FoldedPath(std::string_view path) : text_(lowercase(path)), names_(split(text_, '/')) {}
  FoldedPath(const FoldedPath&) = delete;

  const std::vector<std::string_view>& names() const { return names_; }
  std::string_view from(std::size_t offset) const { return std::string_view(text_).substr(offset); }

 private:
  std::string text_;
  std::vector<std::string_view> names_;
};

// A pattern matches at any depth unless it starts with "/", and covers all that lies below a match.
class PathSet {
 public:
  void add(std::string_view pattern);

  bool empty() const { return patterns_.empty(); }
  // As they were written, less a leading slash.
  const Strings& spellings() const { return spellings_; }

  // Where in the path the outermost match starts.
  std::optional<std::size_t> find(const FoldedPath& path) const;
  bool covers(const FoldedPath& path) const { return find(path).has_value(); }
  // True when the path is a folder that a pattern names on its way.
  bool leads_through(const FoldedPath& path) const;

 private:
  struct Pattern {
    std::string glob;
    // What its first name must start and end with.
    std::string head;
    std::string tail;
    bool is_anchored = false;
    // And what it must contain, since "*_test.*" has neither.
    std::string middle;
  };

  std::vector<Pattern> patterns_;
  Strings spellings_;
  std::bitset<256> first_bytes_;
  std::bitset<256> last_bytes_;
};

}  // namespace remand
