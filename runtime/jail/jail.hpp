// The supervisor's handle on one init.
#pragma once

#include <sys/types.h>

#include <optional>

#include "jail/birth.hpp"
#include "jail/protocol.hpp"
#include "plan/plan.hpp"
#include "syscalls/program.hpp"

namespace remand {

// Sources that the kernel turned down, and that another plan could serve in another way.
struct Refusals {
  Strings as_layer;
  Strings idmap;
};

struct JailUsage {
  std::uint64_t cpu_ms = 0;
  std::uint64_t largest_resident_bytes = 0;
};

class Jail {
 public:
  // Starts init, which makes its namespaces and then waits for `build`. The calling process must
  // have one thread, and the plan must outlive the jail.
  Jail(const Plan& plan, const SyscallProfile& profile, const JailBounds& bounds);
  Jail(const Jail&) = delete;
  Jail& operator=(const Jail&) = delete;
  // Returns once no process and no mount of the sandbox is left.
  ~Jail();

  // Lets init build the root. The layers' files must be ready.
  void build();
  // Waits for the jail to stand. Throws if it cannot, unless planning again might help.
  std::optional<Refusals> await_ready();

  // Jobs from now on are born in this cgroup, if it is one.
  void use_cgroup(FdView cgroup) { cgroup_ = cgroup; }
  JobId launch(const std::string& directory, const Strings& argv, const Strings& environment,
               const std::array<FdView, 3>& streams, int terminal);
  JobId repair(const Strings& directories);
  void signal(JobId job, int number) const;
  void signal_all(int number) const;
  // Kills the workload, and returns when none of it runs.
  JailUsage stop();

  // Readable when init has something to say, or has died.
  FdView control() const { return control_; }
  // For the functions of jail/network.hpp.
  Fd take_network_channel() { return std::move(network_channel_); }
  FdView root() const { return root_; }
  FdView system_v_table() const { return system_v_table_; }
  pid_t init() const { return init_; }
  // Throws the error that a fault amounts to.
  [[noreturn]] void report(const Fault& fault) const;

 private:
  void idmap_sources(std::vector<Fd>& sources);
  void kill_and_reap();

  const Plan& plan_;
  pid_t init_ = -1;
  Fd control_;
  Fd network_channel_;
  Fd root_;
  Fd system_v_table_;
  FdView cgroup_;
  Refusals refusals_;
  JobId last_job_ = 0;
};

}  // namespace remand
