#include "budget/watchdog.hpp"

#include <linux/openat2.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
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

// No command gets near them before the first look. The defaults are such.
bool are_wide(const Limits& limits) {
  return !limits.cpu_ms && !limits.millicpus && !limits.disk_bytes && limits.memory_bytes >= gibibyte &&
         limits.processes >= 1024;
}

// A look at a guest kernel takes as long as a small command does on it, and both are as slow as its start was.
std::uint64_t first_interval_ms(const Limits& limits, std::uint64_t boot_cpu_us) {
  return std::clamp(are_wide(limits) ? boot_cpu_us / 3000 : 0, shortest_interval_ms, longest_interval_ms / 2);
}

// A guest kernel may keep a deleted file open, so there only cutting it frees its pages.
void empty_within_mount(const Dir& folder, std::size_t depth, bool cuts_files) {
  constexpr std::size_t deepest = 256;
  for (const auto& [name, is_directory] : folder.list()) {
    const Dir below(is_directory && depth < deepest ? open_resolved(folder.fd(), name.c_str(), O_RDONLY | O_DIRECTORY,
                                                                    RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS)
                                                    : Fd());
    if (below) empty_within_mount(below, depth + 1, cuts_files);
    if (cuts_files && !is_directory)
      open_resolved(folder.fd(), name.c_str(), O_WRONLY | O_TRUNC | O_NONBLOCK, RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
    ::unlinkat(folder.number(), name.c_str(), is_directory ? AT_REMOVEDIR : 0);
  }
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
  if (sandbox_.guest == nullptr) return;
  proc_ = Dir(duplicate(sandbox_.root)).child("proc");
  meter_.add(proc_, take_census(proc_, UINT32_MAX), 0);
  boot_cpu_us_ = meter_.total_us();
  boot_memory_bytes_ = exact_memory();
}

Watchdog::TemporarySpace Watchdog::temporary_space() const {
  struct statfs tmpfs {};
  if (::fstatfs(sandbox_.root.number(), &tmpfs) != 0) fail_errno("cannot measure the sandbox's temporary space");
  return {left_of((tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_bsize, at_start_.bytes),
          left_of(tmpfs.f_files - tmpfs.f_ffree, at_start_.names)};
}

int Watchdog::timeout_ms() const { return static_cast<int>(left_of(due_ms_, elapsed_ms())); }

void Watchdog::admit(WatchedCommand& watched) {
  watched.admitted_ms = watched.active_ms = elapsed_ms();
  if (commands_.empty()) checked_ms_ = watched.admitted_ms;
  const std::uint64_t first_look_ms = watched.admitted_ms + first_interval_ms(limits_, boot_cpu_us_);
  due_ms_ = commands_.empty() ? first_look_ms : std::min(due_ms_, first_look_ms);
  commands_.push_back(&watched);
}

void Watchdog::release(const WatchedCommand& watched) {
  std::erase(commands_, &watched);
  if (!watched.overrun || watched.ancestor == 1) return;
  // What it did while it died is nobody else's fault.
  nameless_ = {};
  try {
    if (sandbox_.cgroup != nullptr) refused_forks_ = sandbox_.cgroup->read().refused_forks;
    if (watched.overrun->budget == "disk") disk_.tolerate_present_use();
    if (watched.overrun->budget == "memory" && temporary_space().bytes > limits_.memory_bytes / 2)
      empty_shared_memory();
  } catch (const Error&) {
    return;
  }
}

// Those files outlive the command that filled them, and would end every later one.
void Watchdog::empty_shared_memory() const {
  const Dir folder(
      open_resolved(sandbox_.root, "dev/shm", O_RDONLY | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS));
  Status root{};
  // The manifest may have mounted something else there.
  if (!folder || ::fstat(sandbox_.root.number(), &root) != 0 || folder.status().st_dev != root.st_dev) return;
  empty_within_mount(folder, 0, sandbox_.guest != nullptr);
}

void Watchdog::check(std::uint64_t own_processes) {
  own_processes_ = own_processes;
  if (timeout_ms() != 0 && !(wakeup() && is_readable(wakeup()))) return;
  const std::uint64_t began_us = own_cpu_us();
  auto overrun = inspect();
  // Always when a scan is done, or its pipe would stay readable.
  if (!overrun || (wakeup() && is_readable(wakeup()))) blame(disk_.check(was_active_));
  blame(overrun);
  due_ms_ = elapsed_ms() + next_interval_ms(own_cpu_us() - began_us);
}

// Nothing was written, so no count points at a culprit. Among several commands, it is the one that now fails.
void Watchdog::note_refusal(const std::optional<Overrun>& overrun) {
  if (!overrun || commands_.size() == 1) return blame(overrun);
  refusal_ = overrun;
  refused_ms_ = elapsed_ms();
}

void Watchdog::check_at_end(WatchedCommand& watched, bool has_succeeded) {
  constexpr std::uint64_t time_to_fail_ms = 5000;
  if (refusal_ && !has_succeeded && !watched.killed_ms && watched.admitted_ms <= refused_ms_ &&
      elapsed_ms() - refused_ms_ < time_to_fail_ms) {
    watched.overrun = std::exchange(refusal_, std::nullopt);
    return;
  }
  // What a reaper's quick success leaves behind is seen at the next look. A task gets no next look.
  const bool is_trifle = has_succeeded && (watched.ancestor != 1 || are_wide(limits_)) &&
                         elapsed_ms() - watched.admitted_ms < first_interval_ms(limits_, boot_cpu_us_);
  if (is_trifle && !limits_.disk_bytes) return;
  // What the command itself had open is gone.
  nameless_ = {};
  look_due_ms_ = limits_.disk_bytes ? 0 : std::max(look_due_ms_, elapsed_ms() + shortest_interval_ms);
  const auto overrun = inspect(true);
  blame(overrun);
  if (overrun || watched.overrun) return;
  // A scan walks all that a live sandbox has ever written, which is too dear for each command. Far from the budget, the
  // regular ones will do.
  if (watched.ancestor != 1 && limits_.disk_bytes > gibibyte && !disk_.check(true) && disk_.headroom() > gibibyte)
    return;
  const auto too_much = disk_.check_at_end();
  // This command's processes have gone, and their counts with them. It is to blame unless another's explain the growth.
  const auto explains_it = [&](const WatchedCommand* other) {
    return other != &watched && other->recent_bytes > static_cast<double>(disk_.growth()) / 2;
  };
  if (watched.can_only_shrink || (too_much && std::any_of(commands_.begin(), commands_.end(), explains_it))) {
    watched.recent_bytes = 0;
    return blame(too_much);
  }
  watched.overrun = too_much;
}

void Watchdog::blame(const std::optional<Overrun>& overrun) {
  // Until a killed command is gone, what it holds still counts.
  constexpr std::uint64_t patience_with_the_dying_ms = 2000;
  const auto is_dying = [](const WatchedCommand* watched) {
    return watched->killed_ms ? elapsed_ms() - *watched->killed_ms < patience_with_the_dying_ms
                              : watched->overrun.has_value();
  };
  if (!overrun || std::any_of(commands_.begin(), commands_.end(), is_dying)) return;
  if (commands_.size() > 1 && overrun->budget == "processes" && sandbox_.guest == nullptr) share_out(UINT32_MAX);
  const auto share_of = [&](const WatchedCommand* watched) {
    const auto share = overrun->budget == "memory"      ? watched->resident_bytes
                       : overrun->budget == "processes" ? watched->threads
                       : overrun->budget == "disk"      ? static_cast<std::uint64_t>(watched->recent_bytes)
                                                        : 0;
    return std::pair(share, overrun->budget == "memory" || overrun->budget == "processes" ? 0 : watched->active_ms);
  };
  // Files in memory are in no process's share, and whoever is at work is filling them.
  const bool is_parked = overrun->budget == "memory" && resident_bytes_ < memory_bytes_ / 2;
  WatchedCommand* culprit = nullptr;
  for (WatchedCommand* watched : commands_) {
    const bool is_larger = culprit == nullptr || (is_parked ? watched->active_ms >= culprit->active_ms
                                                            : share_of(watched) >= share_of(culprit));
    const bool is_spared = watched->killed_ms || (overrun->budget == "disk" && watched->can_only_shrink);
    if (!is_spared && is_larger) culprit = watched;
  }
  if (culprit != nullptr) culprit->overrun = overrun;
}

std::optional<Overrun> Watchdog::inspect(bool is_final) {
  const std::uint64_t earlier_ms = std::exchange(checked_ms_, elapsed_ms());
  interval_us_ = (checked_ms_ - earlier_ms) * 1000;
  if (auto overrun = sandbox_.cgroup != nullptr  ? read_cgroup()
                     : sandbox_.guest != nullptr ? count_in_guest(is_final)
                                                 : count_processes())
    return overrun;
  count_writes();
  if (auto overrun = check_cpu()) return overrun;

  has_run_since_look_ = has_run_since_look_ || was_active_;
  const bool needs_look = sandbox_.cgroup == nullptr || limits_.disk_bytes;
  // Work that takes less than a clock tick does not show as activity.
  const std::uint64_t grace_ms = has_run_since_look_ ? 0 : limits_.disk_bytes ? longest_interval_ms : UINT32_MAX;
  if (needs_look && checked_ms_ >= look_due_ms_ + grace_ms) look_for_nameless_files();
  const TemporarySpace temporary = temporary_space();
  disk_.set_elsewhere(std::max(temporary.bytes, temporary.names * least_bytes_per_name) + nameless_.disk_bytes +
                      sandbox_.logged_bytes());
  return sandbox_.cgroup != nullptr ? std::nullopt : check_memory(temporary);
}

std::optional<Overrun> Watchdog::read_cgroup() {
  const CgroupReading reading = sandbox_.cgroup->read();
  was_active_ = std::exchange(cpu_us_, reading.cpu_us) != reading.cpu_us;
  for (WatchedCommand* watched : commands_) {
    if (const std::uint64_t cpu_us = watched->cgroup->cpu_us(); std::exchange(watched->cpu_us, cpu_us) != cpu_us)
      watched->active_ms = checked_ms_;
    // A kill without an "oom" event came from the host's own shortage.
    if (reading.times_out_of_memory == 0 || !watched->cgroup->was_killed_for_memory()) continue;
    const std::uint64_t peak = std::max(watched->cgroup->usage().peak_memory_bytes, limits_.memory_bytes);
    watched->overrun = Overrun{"memory", format_size(limits_.memory_bytes), describe_size(peak)};
  }
  if (std::exchange(refused_forks_, reading.refused_forks) == reading.refused_forks) return std::nullopt;
  return Overrun{"processes", cat(limits_.processes), cat(limits_.processes + 1)};
}

Census Watchdog::share_out(std::uint64_t most_threads) {
  if (!proc_) proc_ = Dir(duplicate(sandbox_.root)).child("proc");
  Census census = take_census(proc_, most_threads);
  for (WatchedCommand* watched : commands_) {
    const Census part = part_below(census, watched->ancestor);
    watched->threads = part.threads;
    watched->resident_bytes = part.resident_bytes;
    if (sandbox_.cgroup != nullptr || watched->ancestor == 1 || part.times.empty()) continue;
    if (watched->meter.add(proc_, part, interval_us_) || part.has_busy_process) watched->active_ms = checked_ms_;
    watched->cpu_us = watched->meter.total_us();
  }
  return census;
}

void WatchedCommand::note_written(std::uint64_t total) {
  recent_bytes += static_cast<double>(left_of(total, std::exchange(written_bytes, total)));
}

// A process's count takes in those of the children that it has waited for. A guest tells of its own.
void Watchdog::count_writes() {
  constexpr double memory_us = 1'000'000;
  for (WatchedCommand* watched : commands_)
    watched->recent_bytes *= memory_us / (memory_us + static_cast<double>(interval_us_));
  if (!limits_.disk_bytes || sandbox_.guest != nullptr) return;
  if (!proc_) proc_ = Dir(duplicate(sandbox_.root)).child("proc");
  Census census = take_census(proc_, UINT32_MAX);
  // A task's own command is the first, and has all that the others leave.
  for (auto watched = commands_.rbegin(); watched != commands_.rend(); ++watched) {
    std::uint64_t written = 0;
    for (const auto& [pid, process] : part_below(census, (*watched)->ancestor).times) {
      census.times.erase(pid);
      if (pid != (*watched)->ancestor) written += bytes_written_by(proc_, pid);
    }
    (*watched)->note_written(written);
  }
}

std::optional<Overrun> Watchdog::count_processes() {
  const Census census = share_out(limits_.processes + own_processes_);
  const std::uint64_t threads = left_of(census.threads, own_processes_);
  for (WatchedCommand* watched : commands_)
    watched->peaks.peak_processes = std::max(watched->peaks.peak_processes, threads);
  if (threads > limits_.processes) return Overrun{"processes", cat(limits_.processes), cat(threads)};
  was_active_ = meter_.add(proc_, census, interval_us_) || census.has_busy_process;
  cpu_us_ = meter_.total_us();
  for (WatchedCommand* watched : commands_) {
    if (watched->ancestor == 1) watched->cpu_us = cpu_us_;
  }
  resident_bytes_ = census.resident_bytes;
  return std::nullopt;
}

// The host's processes are the guest kernel's, so its work for a command is a part of that command's time.
std::optional<Overrun> Watchdog::count_in_guest(bool is_final) {
  const Census census = take_census(proc_, UINT32_MAX);
  was_active_ = meter_.add(proc_, census, interval_us_) || census.has_busy_process || is_final;
  cpu_us_ = meter_.total_us() - boot_cpu_us_;
  const std::uint64_t threads = sandbox_.guest->split_usage(commands_, cpu_us_, is_final);
  resident_bytes_ = 0;
  for (WatchedCommand* watched : commands_) {
    watched->peaks.peak_processes = std::max(watched->peaks.peak_processes, threads);
    resident_bytes_ += watched->resident_bytes;
  }
  if (threads > limits_.processes) return Overrun{"processes", cat(limits_.processes), cat(threads)};
  return std::nullopt;
}

std::optional<Overrun> Watchdog::check_cpu() {
  for (WatchedCommand* watched : commands_) {
    if (limits_.cpu_ms && watched->cpu_us / 1000 > *limits_.cpu_ms && !watched->overrun)
      watched->overrun = Overrun{"cpu_time", format_duration(*limits_.cpu_ms), format_duration(watched->cpu_us / 1000)};
  }
  const auto order = throttle_ ? throttle_->account(cpu_us_, interval_us_) : Throttle::Order::none;
  if (order == Throttle::Order::give_up)
    return Overrun{"cpus", Json(static_cast<double>(limits_.millicpus.value_or(0)) / 1000).dump(),
                   "more, by running on after it was stopped"};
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

std::uint64_t Watchdog::exact_memory() {
  look_for_nameless_files();
  return nameless_.memfd_bytes + mapped_bytes(processes_below(sandbox_.init), nameless_).value_or(resident_bytes_);
}

std::optional<Overrun> Watchdog::check_memory(TemporarySpace temporary) {
  const std::uint64_t parked =
      temporary.bytes + temporary.names * memory_per_name + system_v_bytes(sandbox_.system_v_table);
  memory_bytes_ = parked + nameless_.memfd_bytes + resident_bytes_;
  // That sum counts shared pages more than once. The exact one walks every page table.
  if (sandbox_.guest != nullptr) {
    // Each page of a guest's is in its kernel's one file, and in several processes too.
    if (was_active_ || parked + guest_memory_bytes_ > limits_.memory_bytes)
      guest_memory_bytes_ = left_of(exact_memory(), boot_memory_bytes_);
    memory_bytes_ = parked + sandbox_.guest->memory_in_use(guest_memory_bytes_);
  } else if (memory_bytes_ > limits_.memory_bytes) {
    memory_bytes_ = parked + exact_memory();
  }
  for (WatchedCommand* watched : commands_)
    watched->peaks.peak_memory_bytes = std::max(watched->peaks.peak_memory_bytes, memory_bytes_);
  if (memory_bytes_ <= limits_.memory_bytes) return std::nullopt;
  return Overrun{"memory", format_size(limits_.memory_bytes), describe_size(memory_bytes_)};
}

// As long as the workload needs to reach a limit, unless that would cost too much: a tenth of a
// core while it works, and a three-hundredth while it sleeps.
std::uint64_t Watchdog::next_interval_ms(std::uint64_t cost_us) const {
  const std::uint64_t memory_left =
      sandbox_.cgroup != nullptr ? UINT64_MAX : left_of(limits_.memory_bytes, memory_bytes_);
  std::uint64_t horizon_ms = std::min(memory_left, disk_.headroom()) / fastest_bytes_per_ms / cores();
  for (const WatchedCommand* watched : commands_) {
    if (limits_.cpu_ms) horizon_ms = std::min(horizon_ms, left_of(*limits_.cpu_ms, watched->cpu_us / 1000) / cores());
  }
  // Sampling sees short-lived processes better when it is frequent.
  if (throttle_ || (limits_.cpu_ms && sandbox_.cgroup == nullptr)) horizon_ms = 0;
  const std::uint64_t affordable_ms = cost_us * (was_active_ || has_stopped_workload() ? 10 : 300) / 1000;
  return std::max(std::clamp(horizon_ms, shortest_interval_ms, usual_interval_ms),
                  std::min(affordable_ms, longest_interval_ms));
}

Usage Watchdog::usage(const WatchedCommand& watched) const {
  Usage usage = watched.cgroup != nullptr ? watched.cgroup->usage() : watched.peaks;
  usage.cpu_ms = std::max(usage.cpu_ms, watched.cpu_us / 1000);
  usage.peak_disk_bytes = disk_.peak();
  return usage;
}

}  // namespace remand
