// The path patterns that people write, read as .gitignore reads them. Case is ignored, as it is by some filesystems.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace remand {

// Why the pattern would not match what its writer means, and what to write. Nothing for a sound one.
std::optional<std::string> pattern_fault(std::string_view pattern);
// The shortest spelling with the same meaning. Empty when it names the top folder itself.
std::string normalise_pattern(std::string_view pattern);
// Whether it starts at the top folder. Any other matches at every depth.
bool is_anchored(std::string_view pattern);
// The pattern that names just this path.
std::string literal_pattern(std::string_view path);
// The path that a pattern without wildcards names.
std::optional<std::string> literal_path(std::string_view pattern);
// True only if `wide` surely covers all that `narrow` does.
bool pattern_includes(std::string_view wide, std::string_view narrow);

// A relative path, made ready for many patterns.
class PathNames {
 public:
  explicit PathNames(std::string_view path) : given_(path), text_(lowercase(path)), names_(split(text_, '/')) {}
  PathNames(const PathNames&) = delete;

  const std::vector<std::string_view>& names() const { return names_; }
  std::string_view from(std::size_t offset) const { return std::string_view(text_).substr(offset); }
  std::size_t offset_of(std::size_t name) const { return names_[name].data() - text_.data(); }
  std::string_view unfolded(std::size_t name) const { return {&given_[offset_of(name)], names_[name].size()}; }

 private:
  std::string given_;
  std::string text_;
  std::vector<std::string_view> names_;
};

// Quick enough to try on a million paths.
class PatternSet {
 public:
  PatternSet() = default;
  explicit PatternSet(const Strings& patterns);
  void add(std::string_view pattern);

  bool empty() const { return patterns_.empty(); }
  // As they were written, less what stands before the first name and after the last.
  const Strings& spellings() const { return spellings_; }

  // False when no pattern can end in these two names. It allocates nothing.
  bool may_end_in(std::string_view parent, std::string_view name) const;
  // Whether a pattern matches the path itself.
  bool matches(const PathNames& path, bool is_directory) const;
  // Where in the path the outermost match starts. A match of a folder covers all that lies below.
  std::optional<std::size_t> find(const PathNames& path, bool is_directory = false) const;
  bool covers(const PathNames& path, bool is_directory = false) const { return find(path, is_directory).has_value(); }
  // True when the path is a folder that a pattern names on its way.
  bool leads_through(const PathNames& path) const;

 private:
  struct Part {
    explicit Part(std::string_view text);
    bool fits_ends_of(std::string_view name) const;
    bool matches(const PathNames& path, std::size_t name) const;

    std::string glob;
    std::string folded;
    // What a name must start and end with.
    std::string head;
    std::string tail;
  };
  struct Pattern {
    std::vector<Part> parts;
    bool is_anchored = false;
    bool wants_directory = false;
  };

  static std::optional<std::size_t> match_back(std::span<const Part> parts, bool is_anchored, const PathNames& path,
                                               std::size_t names);
  std::optional<std::size_t> match(const PathNames& path, std::size_t names, bool is_directory) const;

  std::vector<Pattern> patterns_;
  Strings spellings_;
  // A filter over the few bytes that a name must start with, or else end with. Most names have none of its bits.
  std::bitset<4096> ends_;
};

}  // namespace remand
