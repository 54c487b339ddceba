// A command's process, from init's fork to its exec. Nothing here allocates or throws.
#pragma once

#include <array>

#include "jail/protocol.hpp"
#include "syscalls/program.hpp"

namespace remand {

struct CommandLaunch {
  const char* directory;
  char** argv;
  char** environment;
  std::array<FdView, 3> streams;
  // Which stream is the sandbox's pty, or -1.
  int terminal;
  const BpfProgram& filter;
  // Zero for none.
  std::uint64_t process_limit;
};

[[noreturn]] void become_command(const CommandLaunch& launch, const Reporter& reporter) noexcept;

}  // namespace remand
