// Tells when a sandbox is over its memory, CPU, process or disk budget. With a cgroup, the kernel
// enforces and counts, and this reads its verdict. Without, this does the counting too.
#pragma once

#include <functional>

#include "budget/census.hpp"
#include "budget/cgroup.hpp"
#include "budget/disk.hpp"
#include "budget/holdings.hpp"
#include "budget/throttle.hpp"

namespace remand {

struct WatchedSandbox {
  pid_t init;
  // Its root, which lies in the one tmpfs that holds all its temporary space.
  FdView root;
  FdView system_v_table;
  FdView state;
  std::string layers;
  // Null when there is none.
  const SandboxCgroup* cgroup;
  std::function<void(int)> signal_all;
};

class Watchdog {
 public:
  // Before the command starts.
  Watchdog(const Limits& limits, WatchedSandbox sandbox);

  // Call `check` when this much time has passed, or when `wakeup` is readable.
  int timeout_ms() const;
  FdView wakeup() const { return disk_.scan_done(); }
  // Does nothing when it is not yet due.
  std::optional<Overrun> check();
  // When the command has ended, before what it left running is killed.
  std::optional<Overrun> check_at_end();

  std::optional<Overrun> admit_preallocation(std::uint64_t bytes) { return disk_.admit(bytes); }

  // The workload is stopped by the throttle, and not by a person.
  bool has_stopped_workload() const { return throttle_ && throttle_->is_stopped(); }
  Usage usage() const;

 private:
  struct TemporarySpace {
    std::uint64_t bytes = 0;
    std::uint64_t names = 0;
  };

  TemporarySpace temporary_space() const;
  std::optional<Overrun> inspect();
  std::optional<Overrun> read_cgroup();
  std::optional<Overrun> count_processes();
  std::optional<Overrun> check_cpu();
  std::optional<Overrun> check_memory(TemporarySpace temporary);
  void look_for_nameless_files();
  std::uint64_t next_interval_ms(std::uint64_t cost_us) const;

  Limits limits_;
  WatchedSandbox sandbox_;
  std::int64_t since_ns_;
  TemporarySpace at_start_;
  DiskWatch disk_;
  std::optional<Throttle> throttle_;
  Dir proc_;
  CpuMeter meter_;

  std::uint64_t checked_ms_;
  std::uint64_t due_ms_;
  std::uint64_t interval_us_ = 0;
  bool was_active_ = true;
  std::uint64_t cpu_us_ = 0;
  std::uint64_t resident_bytes_ = 0;
  std::uint64_t memory_bytes_ = 0;
  NamelessFiles nameless_;
  bool has_run_since_look_ = true;
  std::uint64_t look_due_ms_ = 0;
  Usage peaks_;
};

}  // namespace remand
