// PID 1 of a sandbox: it builds the jail around itself, then starts and reaps what it is asked to.
#pragma once

#include <span>

#include "jail/lodger.hpp"
#include "jail/protocol.hpp"
#include "plan/plan.hpp"
#include "syscalls/program.hpp"

namespace remand {

// Made before the clone, so that setting up allocates nothing.
struct InitBrief {
  const Plan& plan;
  const BpfProgram& profile;
  const BpfProgram& command_filter;
  // One for each of the plan's sources. The supervisor has opened the idmapped ones.
  std::span<Fd> sources;
  // The descriptors that init may keep.
  std::span<int> kept;
  FdView control;
  // Over this, init hands out sockets of the sandbox's network.
  FdView network_channel;
  // The size of the one tmpfs, as its mount option.
  const char* tmpfs_size;
  std::uint64_t process_limit;
  Lodger* lodger;
};

[[noreturn]] void become_init(const InitBrief& brief) noexcept;
// The part after setting up.
[[noreturn]] void serve_supervisor(const InitBrief& brief) noexcept;

}  // namespace remand
