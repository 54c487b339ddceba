// What a sandbox's processes have open, from its own /proc.
#pragma once

#include <set>

#include "base/dir.hpp"

namespace remand {

// The paths are as the sandbox has them. That of a file without a name ends in " (deleted)".
struct ProcessFiles {
  // Shared and opened for writing. Such a write raises no event, nor does one with Linux's own asynchronous calls.
  std::set<std::string> mapped;
  std::set<std::string> written;
  // These only for a survey of `everything`: what keeps a name in the kernel's cache, what inotify watches, and the
  // folders that are open for listing.
  std::set<std::string> in_use;
  std::set<std::uint64_t> watched_inodes;
  std::set<std::uint64_t> open_folders;
};

enum class Survey : std::uint8_t { writers, everything };

ProcessFiles survey_processes(const Dir& proc, Survey survey);

}  // namespace remand
