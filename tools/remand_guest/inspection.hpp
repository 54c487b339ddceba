// What init does for the supervisor through the guest's /proc.
#pragma once

#include <functional>
#include <set>

#include "remand_guest/groups.hpp"

namespace remand {

// As the links in /proc/PID/fd spell them.
std::set<std::string> sockets_at_port(std::string_view protocol, std::uint64_t port);
bool holds_any(const JobGroup& group, const std::set<std::string>& sockets);

// The memory that a Linux guest cannot take back, beyond what it held at first. Its page cache is no part of it.
class MemoryMeter {
 public:
  MemoryMeter() : at_start_(held_bytes()) {}
  // More than any budget, once, after the kernel has had to kill for memory.
  std::uint64_t read();
  void forget_kills();

 private:
  static std::uint64_t held_bytes();

  std::uint64_t at_start_;
  std::uint64_t kills_ = 0;
};

// A Linux guest keeps what is written through a shared mapping in its own memory. This returns once the host has it.
void flush_mappings(const std::vector<pid_t>& processes);

// Has gVisor's file server close the files that nothing uses any more. While it holds one, the overlay cannot forget
// that name, and the file's bytes count against the disk.
void close_unused_files();

// Stops parents before their children, or a shell with job control would take its child for suspended. Returns those
// that it stopped, in that order.
std::vector<pid_t> stop_in_order(const std::function<std::vector<pid_t>()>& list_processes);

}  // namespace remand
