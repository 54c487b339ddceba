// What a profile says to one call. The supervisor gives that answer itself, so that it can explain it.
#pragma once

#include <linux/seccomp.h>

#include <string>

#include "syscalls/program.hpp"

namespace remand {

// The same program, but a call that it would refuse goes to the listener. ENOSYS stays with the kernel: programs
// ask for newer calls all the time, and do without.
BpfProgram with_refusals_reported(BpfProgram program);

// Zero when the program allows the call.
int error_for(const BpfProgram& program, const seccomp_data& call);

std::string name_of_syscall(int number);

}  // namespace remand
