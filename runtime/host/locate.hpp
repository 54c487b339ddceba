// From a path as somebody wrote it to what it names on this host.
#pragma once

#include <optional>
#include <unordered_map>

#include "plan/facts.hpp"

namespace remand {

struct Located {
  HostPath found;
  // The symlinks on the way, and those that they lead through in turn, each to where it finally leads.
  std::vector<Link> links;

  // Whether whoever controls `tree` could have chosen where this path leads.
  bool is_chosen_in(std::string_view tree) const;
  // That, and it leads elsewhere.
  bool escapes_from(std::string_view tree) const;
};

// While one of these exists, `locate` and `mode_at` ask the kernel about each path once, and about none below a folder
// that is missing.
class KnownPaths {
 public:
  struct Entry {
    // The errno of lstat, or zero.
    int error = 0;
    mode_t mode = 0;
    dev_t device = 0;
    ino_t inode = 0;
    // Neither it nor any folder on the way is a symlink.
    bool is_direct = false;
  };

  KnownPaths();
  KnownPaths(const KnownPaths&) = delete;
  ~KnownPaths();

  // With errno set to the entry's.
  static Entry look_up(const std::string& path);

 private:
  KnownPaths* outer_;
  std::unordered_map<std::string, Entry> entries_;
};

// Nothing, with errno set, when the path cannot be reached.
std::optional<Located> locate(const std::string& absolute);
std::optional<Located> locate_from(const std::string& folder, std::string_view path);
// Git keeps several pointers as a file with one path in it.
std::optional<Located> follow_pointer(const std::string& folder, const std::string& name, std::string_view prefix = "");
// A path that may be shown without being asked for: the workload had no say in where it leads, and it is not so wide
// that it holds the home, the workspace or a login.
std::optional<Located> locate_harmless(const std::string& path, const HostFacts& facts);
// Whether the workload of this or an earlier run could have written the file.
bool is_in_workloads_reach(const std::string& path, const HostFacts& facts);
bool is_in_system(std::string_view path, const HostFacts& facts);
// The root, or a folder that the jail builds itself.
bool is_kernel_folder(std::string_view path);
// Keeps the links in `facts`.
HostPath adopt(Located located, HostFacts& facts);

std::optional<mode_t> mode_at(const std::string& path);
// Looks at the directory and its first entries only, since a full answer takes a full walk.
bool has_foreign_owners(const std::string& directory, IdPair own);
bool leads_to_folder(const std::string& path);
enum class Spelling : std::uint8_t { exact, any_case };
// The host paths that a pattern names below `start`, if it has `**` at most at its end. A name without wildcards need
// not exist. `closed` gains the folders that may hold more, and that the caller may not list.
Strings expand_pattern(const std::string& start, std::string_view pattern, Strings& closed, Spelling spelling);
// The folder on the way to a path that the caller may not enter, if there is one.
std::optional<std::string> closed_folder_on(std::string path);

}  // namespace remand
