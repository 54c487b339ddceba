// Unlinking many files at once. On a filesystem that is mounted with `discard`, or over a network, each
// unlink waits for the device, and waits that overlap take a fraction of the time.
#pragma once

#include "base/dir.hpp"

namespace remand {

// Unlinks what it can below the directory, and leaves the folders and every failure to the caller.
void sweep_files(const Dir& top);

}  // namespace remand
