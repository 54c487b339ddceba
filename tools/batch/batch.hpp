// `remand batch`: many tasks, each in a sandbox of its own.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

CommandLine batch_line();

}  // namespace remand
