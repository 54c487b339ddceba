// The seccomp filter of one command: its profile, then what remand does with a few allowed calls.
#pragma once

#include "plan/plan.hpp"
#include "syscalls/program.hpp"

namespace remand {

BpfProgram command_filter(const Plan& plan, const SyscallProfile& profile);

// The same for a command on a guest kernel, which has no listeners and refuses a call by itself.
BpfProgram guest_filter(const Plan& plan, const SyscallProfile& profile);
// For that kernel's own processes. Its listener gets their renames and preallocations.
BpfProgram kernel_filter(const SyscallProfile& profile);

// Both set errno on failure. Neither allocates.
bool install_filter(const BpfProgram& program) noexcept;
// Returns the listener, or a negative number.
int install_listening_filter(const BpfProgram& program) noexcept;

}  // namespace remand
