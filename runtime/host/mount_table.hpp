// The caller's mounts, from /proc/self/mountinfo.
#pragma once

#include <string>
#include <vector>

namespace remand {

struct MountRecord {
  // The part of the filesystem that is mounted.
  std::string root;
  std::string point;
  std::string type;
};

std::vector<MountRecord> parse_mount_table(std::string_view text);
// Read once.
const std::vector<MountRecord>& mount_table();

}  // namespace remand
