// A mend for older releases of gVisor: see preload/no_automount.cpp.
#pragma once

#include <string>

namespace remand {

// The library's path in the guest. Empty when the guest's kernel does not need it.
std::string install_preload_if_needed();

}  // namespace remand
