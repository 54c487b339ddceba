#include "budget/watchdog.hpp"

#include <sys/statfs.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

constexpr std::uint64_t shortest_interval_ms = 10;
constexpr std::uint64_t usual_interval_ms = 100;
constexpr std::uint64_t longest_interval_ms = 1000;
// About what one core can fill, of memory or of the page cache.
constexpr std::uint64_t fastest_bytes_per_ms = 2 * mebibyte;
// The kernel's inode and dentry for a file in tmpfs.
constexpr std::uint64_t memory_per_name = kibibyte;

std::int64_t now_ns(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return to_nanoseconds(now);
}

std::uint64_t own_cpu_us() { return now_ns(CLOCK_THREAD_CPUTIME_ID) / 1000; }

std::uint64_t cores() {
  static const std::uint64_t count = std::max(1L, ::sysconf(_SC_NPROCESSORS_ONLN));
  return count;
}

}  // namespace

Watchdog::Watchdog(const Limits& limits, WatchedSandbox sandbox)
    : limits_(limits),
      sandbox_(std::move(sandbox)),
      // The clock that file times come from.
      since_ns_(now_ns(CLOCK_REALTIME_COARSE)),
      disk_(limits.disk_bytes, sandbox_.state, sandbox_.layers, since_ns_),
      checked_ms_(elapsed_ms()),
      due_ms_(checked_ms_ + shortest_interval_ms) {
  at_start_ = temporary_space();
  const bool kernel_throttles = sandbox_.cgroup != nullptr && sandbox_.cgroup->limits_cpus();
  if (limits.millicpus && !kernel_throttles) throttle_.emplace(*limits.millicpus);
}

Watchdog::TemporarySpace Watchdog::temporary_space() const {
  struct statfs tmpfs {};
  if (::fstatfs(sandbox_.root.number(), &tmpfs) != 0) fail_errno("cannot measure the sandbox's temporary space");
  return {left_of((tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_bsize, at_start_.bytes),
          left_of(tmpfs.f_files - tmpfs.f_ffree, at_start_.names)};
}

int Watchdog::timeout_ms() const { return static_cast<int>(left_of(due_ms_, elapsed_ms())); }

std::optional<Overrun> Watchdog::check() {
  if (timeout_ms() != 0 && !(wakeup() && is_readable(wakeup()))) return std::nullopt;
  const std::uint64_t began_us = own_cpu_us();
  auto overrun = inspect();
  if (!overrun) overrun = disk_.check(was_active_);
  due_ms_ = elapsed_ms() + next_interval_ms(own_cpu_us() - began_us);
  return overrun;
}

std::optional<Overrun> Watchdog::check_at_end() {
  // What the command itself had open is gone.
  nameless_ = {};
  look_due_ms_ = limits_.disk_bytes ? 0 : UINT64_MAX;
  auto overrun = inspect();
  return overrun ? overrun : disk_.check_at_end();
}

std::optional<Overrun> Watchdog::inspect() {
  const std::uint64_t earlier_ms = std::exchange(checked_ms_, elapsed_ms());
  interval_us_ = (checked_ms_ - earlier_ms) * 1000;
  if (auto overrun = sandbox_.cgroup != nullptr ? read_cgroup() : count_processes()) return overrun;
  if (auto overrun = check_cpu()) return overrun;

  has_run_since_look_ = has_run_since_look_ || was_active_;
  const bool needs_look = sandbox_.cgroup == nullptr || limits_.disk_bytes;
  if (needs_look && has_run_since_look_ && checked_ms_ >= look_due_ms_) look_for_nameless_files();
  const TemporarySpace temporary = temporary_space();
  disk_.set_elsewhere(std::max(temporary.bytes, temporary.names * least_bytes_per_name) + nameless_.disk_bytes);
  return sandbox_.cgroup != nullptr ? std::nullopt : check_memory(temporary);
}

std::optional<Overrun> Watchdog::read_cgroup() {
  const CgroupReading reading = sandbox_.cgroup->read();
  was_active_ = std::exchange(cpu_us_, reading.cpu_us) != reading.cpu_us;
  if (reading.ran_out_of_memory) {
    const std::uint64_t peak = std::max(sandbox_.cgroup->usage().peak_memory_bytes, limits_.memory_bytes);
    return Overrun{"memory", format_size(limits_.memory_bytes), describe_size(peak)};
  }
  if (reading.was_refused_a_fork) return Overrun{"processes", cat(limits_.processes), cat(limits_.processes + 1)};
  return std::nullopt;
}

std::optional<Overrun> Watchdog::count_processes() {
  if (!proc_) proc_ = Dir(duplicate(sandbox_.root)).child("proc");
  const Census census = take_census(proc_, limits_.processes);
  peaks_.peak_processes = std::max(peaks_.peak_processes, census.threads);
  if (census.threads > limits_.processes) return Overrun{"processes", cat(limits_.processes), cat(census.threads)};
  was_active_ = meter_.add(proc_, census, interval_us_) || census.has_busy_process;
  cpu_us_ = meter_.total_us();
  resident_bytes_ = census.resident_bytes;
  return std::nullopt;
}

std::optional<Overrun> Watchdog::check_cpu() {
  if (limits_.cpu_ms && cpu_us_ / 1000 > *limits_.cpu_ms)
    return Overrun{"cpu_time", format_duration(*limits_.cpu_ms), format_duration(cpu_us_ / 1000)};
  const auto order = throttle_ ? throttle_->account(cpu_us_, interval_us_) : Throttle::Order::none;
  if (order == Throttle::Order::give_up)
    return Overrun{"cpus", to_json(limits_)["cpus"].dump(), "more, by running on after it was stopped"};
  if (order != Throttle::Order::none) sandbox_.signal_all(order == Throttle::Order::stop ? SIGSTOP : SIGCONT);
  return std::nullopt;
}

void Watchdog::look_for_nameless_files() {
  const std::uint64_t began_us = own_cpu_us();
  nameless_ =
      find_nameless_files(processes_below(sandbox_.init), Dir(duplicate(sandbox_.root)).status().st_dev, since_ns_);
  has_run_since_look_ = false;
  look_due_ms_ = elapsed_ms() + std::min(longest_interval_ms, (own_cpu_us() - began_us) * 50 / 1000);
}

std::optional<Overrun> Watchdog::check_memory(TemporarySpace temporary) {
  const std::uint64_t parked =
      temporary.bytes + temporary.names * memory_per_name + system_v_bytes(sandbox_.system_v_table);
  memory_bytes_ = parked + nameless_.memfd_bytes + resident_bytes_;
  // That sum counts shared pages more than once. The exact one walks every page table.
  if (memory_bytes_ > limits_.memory_bytes) {
    look_for_nameless_files();
    memory_bytes_ = parked + nameless_.memfd_bytes +
                    mapped_bytes(processes_below(sandbox_.init), nameless_).value_or(resident_bytes_);
  }
  peaks_.peak_memory_bytes = std::max(peaks_.peak_memory_bytes, memory_bytes_);
  if (memory_bytes_ <= limits_.memory_bytes) return std::nullopt;
  return Overrun{"memory", format_size(limits_.memory_bytes), describe_size(memory_bytes_)};
}

// As long as the workload needs to reach a limit, unless that would cost too much: a tenth of a
// core while it works, and a three-hundredth while it sleeps.
std::uint64_t Watchdog::next_interval_ms(std::uint64_t cost_us) const {
  const std::uint64_t memory_left =
      sandbox_.cgroup != nullptr ? UINT64_MAX : left_of(limits_.memory_bytes, memory_bytes_);
  std::uint64_t horizon_ms = std::min(memory_left, disk_.headroom()) / fastest_bytes_per_ms / cores();
  if (limits_.cpu_ms) horizon_ms = std::min(horizon_ms, left_of(*limits_.cpu_ms, cpu_us_ / 1000) / cores());
  // Sampling sees short-lived processes better when it is frequent.
  if (throttle_ || (limits_.cpu_ms && sandbox_.cgroup == nullptr)) horizon_ms = 0;
  const std::uint64_t affordable_ms = cost_us * (was_active_ || has_stopped_workload() ? 10 : 300) / 1000;
  return std::max(std::clamp(horizon_ms, shortest_interval_ms, usual_interval_ms),
                  std::min(affordable_ms, longest_interval_ms));
}

Usage Watchdog::usage() const {
  Usage usage = sandbox_.cgroup != nullptr ? sandbox_.cgroup->usage() : peaks_;
  usage.cpu_ms = std::max(usage.cpu_ms, cpu_us_ / 1000);
  usage.peak_disk_bytes = disk_.peak();
  return usage;
}

}  // namespace remand
