#include "budget/cgroup_limits.hpp"

#include <libcgroup.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.hpp"

namespace remand {
namespace {

void require(int result) {
  if (result != 0) fail(code::system, "libcgroup cannot set the limits: ", cgroup_strerror(result));
}

// The kernel's smallest quota is a millisecond, which the manifest's least `cpus` just reaches.
std::string cpu_quota(std::uint64_t millicpus) { return cat(millicpus * 100, " 100000"); }

}  // namespace

void set_cgroup_limits(const std::string& name, const Limits& limits, CgroupFeatures features) {
  std::map<std::string, std::map<std::string, std::string>> settings;
  settings["memory"]["memory.max"] = cat(limits.memory_bytes);
  if (features.swap) settings["memory"]["memory.swap.max"] = cat(0);
  settings["pids"]["pids.max"] = cat(limits.processes);
  if (features.cpu && limits.millicpus) settings["cpu"]["cpu.max"] = cpu_quota(*limits.millicpus);

  static const int started = cgroup_init();
  require(started);
  const auto release = [](cgroup* group) { cgroup_free(&group); };
  const std::unique_ptr<cgroup, decltype(release)> group(cgroup_new_cgroup(name.c_str()), release);
  require(group ? 0 : ECGFAIL);
  for (const auto& [controller_name, values] : settings) {
    cgroup_controller* controller = cgroup_add_controller(group.get(), controller_name.c_str());
    require(controller != nullptr ? 0 : ECGCONTROLLERCREATEFAILED);
    for (const auto& [key, value] : values) require(cgroup_add_value_string(controller, key.c_str(), value.c_str()));
  }
  require(cgroup_modify_cgroup(group.get()));
}

}  // namespace remand
