// The patterns of one .gitignore file, as they bear on folders.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace remand::git {

class IgnoreFile {
 public:
  explicit IgnoreFile(std::string_view text);

  // For a folder, relative to the file's own. Nothing when no pattern speaks of it.
  std::optional<bool> ignores(std::string_view folder) const;

 private:
  struct Pattern {
    std::string glob;
    bool is_negated;
  };
  std::vector<Pattern> patterns_;
};

}  // namespace remand::git
