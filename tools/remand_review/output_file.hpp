// A file that the caller named for a report or a bundle.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"

namespace remand {

// The file appears whole or not at all, and replaces a symlink of that name, which an apply may have
// put there. "-" is standard output.
void write_output(const std::string& path, const std::function<void(FdView)>& write);

}  // namespace remand
