// From a profile in policies/syscalls, or a file of that form, to BPF for this architecture.
#pragma once

#include <string_view>

#include "syscalls/program.hpp"

namespace remand {

// Takes milliseconds, so the build does it for the shipped profiles.
SyscallProfile compile_shipped_profile(std::string_view name);
SyscallProfile compile_profile_file(std::string_view text, std::string_view file);

}  // namespace remand
