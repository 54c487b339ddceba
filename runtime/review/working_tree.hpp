// The files that belong to a git directory, for comparing with what its commits and its index hold.
#pragma once

#include <map>

#include "review/git_refs.hpp"

namespace remand {

// As git has it. The id is empty for a file that is taken away.
struct TrackedFile {
  std::string path;
  std::string id;
  std::uint32_t mode = 0;
};

// It is empty, and has nothing, when it cannot be found.
class WorkingTree {
 public:
  WorkingTree(const TreeView& view, std::uint32_t root, const std::string& git_directory);

  // Within its root.
  std::string path_of(const std::string& path) const;
  const Entry* entry(const std::string& path) const;
  std::optional<std::string> read(const std::string& path, Side side) const;
  // Whether the file is of that type, and as executable.
  bool has_mode(const TrackedFile& file, Side side) const;
  // A file that is too large to read gets the benefit of the doubt only where the diff shows it.
  bool has(const TrackedFile& file, Side side);

 private:
  std::optional<std::string> find_top(std::uint32_t root, const std::string& git_directory) const;
  mode_t mode_of(const std::string& path, Side side) const;
  std::optional<std::string> id_of(const TrackedFile& file, Side side) const;

  const TreeView& view_;
  std::optional<std::uint32_t> root_;
  std::string top_;
  // False where the host has told git to ignore whether a file is executable.
  bool has_modes_;
  // Any number of commits may name one large file.
  std::map<std::pair<std::string, Side>, std::optional<std::string>> ids_;
};

}  // namespace remand
