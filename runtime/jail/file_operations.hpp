// `remand fs`. It runs as a command of the sandbox, in place of a program, because its paths and every
// symlink on them are the workload's to choose.
#pragma once

#include "base/text.hpp"

namespace remand {

// Who rebuilds a directory that an overlay will not rename.
enum class Renames : std::uint8_t { repaired_here, repaired_outside };

// `words` are the operation, its option letters and its paths. Data comes on standard input and goes to
// standard output. A failure is one line of JSON on standard error, and status 1.
int run_file_operation(const Strings& words, Renames renames = Renames::repaired_here) noexcept;

}  // namespace remand
