// The gateway process, from its brief to its end.
#pragma once

#include "base/fd.hpp"

namespace remand {

// Talks to the supervisor over the channel, and exits when that is gone.
[[noreturn]] void run_gateway(FdView channel);

}  // namespace remand
