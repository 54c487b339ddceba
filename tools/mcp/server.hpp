// The Model Context Protocol on standard input and output.
#pragma once

#include "mcp/session.hpp"

namespace remand::mcp {

// Returns at the end of the input. It needs no handler for signals: its children, and a sandbox without a key,
// end with the process however it dies.
void serve(Session& session);

}  // namespace remand::mcp
