// Tells when a sandbox is over its memory, CPU, process or disk budget. With a cgroup, the kernel
// enforces and counts, and this reads its verdict. Without, this does the counting too.
#pragma once

#include <functional>
#include <span>

#include "budget/census.hpp"
#include "budget/cgroup.hpp"
#include "budget/disk.hpp"
#include "budget/holdings.hpp"
#include "budget/throttle.hpp"

namespace remand {

struct WatchedCommand;

// For a sandbox whose processes the host cannot tell apart, because they run on a kernel of their own.
class GuestAccounting {
 public:
  virtual ~GuestAccounting() = default;
  // Gives each command its threads, its resident bytes and its part of the CPU time so far. Returns the number of all
  // threads. Unless `is_final`, the figures may be one look old.
  virtual std::uint64_t split_usage(std::span<WatchedCommand* const> commands, std::uint64_t cpu_us, bool is_final) = 0;
  // The workload's part of what the guest holds on the host.
  virtual std::uint64_t memory_in_use(std::uint64_t measured_bytes) { return measured_bytes; }
};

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
  // The workload decides how much is logged, so that counts against the disk.
  std::function<std::uint64_t()> logged_bytes;
  // Null when there is none.
  GuestAccounting* guest = nullptr;
};

// One command and all that it started.
struct WatchedCommand {
  // Within the sandbox: its reaper, or init. Zero until that is known.
  unsigned long ancestor = 0;
  const CommandCgroup* cgroup = nullptr;
  // When the supervisor killed it.
  std::optional<std::uint64_t> killed_ms;
  // It only reads or removes files, and may be what makes room on a full disk.
  bool can_only_shrink = false;
  // The watchdog's verdict.
  std::optional<Overrun> overrun;

  // The rest is the watchdog's own.
  std::uint64_t admitted_ms = 0;
  CpuMeter meter;
  std::uint64_t cpu_us = 0;
  std::uint64_t threads = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t active_ms = 0;
  // What its processes have written to files: in all, and lately.
  std::uint64_t written_bytes = 0;
  double recent_bytes = 0;
  void note_written(std::uint64_t total);
  // Of the whole sandbox, while the command ran.
  Usage peaks;
};

class Watchdog {
 public:
  // Before the command starts.
  Watchdog(const Limits& limits, WatchedSandbox sandbox);

  // Call `check` when this much time has passed, or when `wakeup` is readable.
  int timeout_ms() const;
  FdView wakeup() const { return disk_.scan_done(); }
  void admit(WatchedCommand& watched);
  void release(const WatchedCommand& watched);

  // Does nothing when it is not yet due. An overrun of the sandbox's is laid on the command that has the
  // largest share in it. `own_processes` are remand's, and not counted.
  void check(std::uint64_t own_processes);
  // When a command has ended, before what it left running is killed.
  void check_at_end(WatchedCommand& watched, bool has_succeeded);
  std::optional<Overrun> admit_preallocation(std::uint64_t bytes) { return disk_.admit(bytes); }

  // A command that starts now may delete files, and must write none.
  bool is_disk_full() { return disk_.is_full(); }
  bool is_disk_exhausted() const { return disk_.is_exhausted(); }
  // A guest kernel has been refused a preallocation, and does not say for which command.
  void note_refusal(const std::optional<Overrun>& overrun);
  // The workload is stopped by the throttle, and not by a person.
  bool has_stopped_workload() const { return throttle_ && throttle_->is_stopped(); }
  Usage usage(const WatchedCommand& watched) const;
  std::uint64_t sandbox_cpu_ms() const { return cpu_us_ / 1000; }
  // What its processes hold now. It walks their page tables.
  std::uint64_t present_memory() { return left_of(exact_memory(), boot_memory_bytes_); }

 private:
  struct TemporarySpace {
    std::uint64_t bytes = 0;
    std::uint64_t names = 0;
  };

  TemporarySpace temporary_space() const;
  // For an overrun whose command is not known.
  void blame(const std::optional<Overrun>& overrun);
  std::optional<Overrun> inspect(bool is_final = false);
  std::optional<Overrun> read_cgroup();
  std::optional<Overrun> count_processes();
  std::optional<Overrun> count_in_guest(bool is_final);
  std::uint64_t exact_memory();
  Census share_out(std::uint64_t most_threads);
  void count_writes();
  void empty_shared_memory() const;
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
  std::vector<WatchedCommand*> commands_;
  std::uint64_t own_processes_ = 0;
  std::uint64_t refused_forks_ = 0;
  // What a guest kernel had used before its first command.
  std::uint64_t boot_cpu_us_ = 0;
  std::uint64_t boot_memory_bytes_ = 0;
  std::uint64_t guest_memory_bytes_ = 0;
  // The last refusal that no command has been blamed for.
  std::optional<Overrun> refusal_;
  std::uint64_t refused_ms_ = 0;
};

}  // namespace remand
