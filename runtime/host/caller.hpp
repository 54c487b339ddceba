// Who is calling, and who that makes the workload.
#pragma once

#include "plan/facts.hpp"

namespace remand {

// `home` is as the environment spells it.
Caller find_caller();
// $REMAND_STATE_DIR, else $XDG_STATE_HOME/remand. It need not exist yet.
std::string find_state_directory(const Caller& caller);

// Adds what keeps names and ownership checks working inside, and root's own files out.
void survey_identity(HostFacts& facts);

}  // namespace remand
