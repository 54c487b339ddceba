// The shipped profiles, compiled by the build.
#pragma once

#include <string_view>

#include "syscalls/program.hpp"

namespace remand {

// `name` is one of the files in policies/syscalls. Defined in a source file that the build writes.
SyscallProfile shipped_profile(std::string_view name);

}  // namespace remand
