// The shell for a command that a model wrote.
#pragma once

#include <unistd.h>

namespace remand {

// Models write for bash. The sandbox has the host's system directories.
inline const char* agent_shell() { return ::access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"; }

}  // namespace remand
