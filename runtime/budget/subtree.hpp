// Finding a part of the cgroup v2 tree in which the caller may make cgroups.
#pragma once

#include <string>

#include "base/text.hpp"

namespace remand {

inline constexpr std::string_view delegate_more_controllers =
    "Run `sudo systemctl edit user@.service`, add \"Delegate=cpu memory pids\" under [Service], and log in again";

struct CgroupOffer {
  enum class Source : std::uint8_t { none, named, delegated, systemd };
  Source source = Source::none;
  // Where the hierarchy is mounted, and the subtree's directory. systemd's has none until it is claimed.
  std::string mount;
  std::string path;
  bool has_cpu = false;
  // Why there is none, and how to get one.
  std::string obstacle;
  std::string remedy =
      "Run remand in a delegated cgroup: a systemd unit with Delegate=yes, or one that REMAND_CGROUP names";

  explicit operator bool() const { return source != Source::none; }
};

// Changes nothing. Throws when REMAND_CGROUP names something unusable.
CgroupOffer find_cgroup_offer();

// Makes the subtree ready for sandboxes, and returns the offer as it then stands.
CgroupOffer claim(CgroupOffer offer);

// "+memory +pids", and "+cpu" if it is there.
std::string controllers_to_enable(const CgroupOffer& offer);

}  // namespace remand
