// The review helper. Loading its libraries takes longer than starting a sandbox, so it is a program of its own.
#pragma once

#include "base/text.hpp"

namespace remand {

// `words` are those after the program's name.
[[noreturn]] void hand_over_to_helper(const Strings& words);
// Returns its standard output.
std::string ask_helper(const Strings& words);

}  // namespace remand
