// The subcommands that need libgit2.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

CommandLine diff_line();

}  // namespace remand
