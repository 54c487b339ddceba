#include "base/own_programs.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {

// The link of a replaced program reads "FOLDER/NAME (deleted)": it leads nowhere, and still names the folder.
// Without a folder the name would be looked up in the current directory, which is a workspace.
std::string program_beside(std::string_view name) {
  std::array<char, PATH_MAX> target{};
  if (::readlink("/proc/self/exe", target.data(), target.size() - 1) < 0) fail_errno("cannot find ", name);
  return join_path(parent_of(target.data()), name);
}

}  // namespace remand
