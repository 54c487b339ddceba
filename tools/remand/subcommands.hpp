// The launcher's own subcommands.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

CommandLine run_line();
CommandLine start_line();
CommandLine exec_line();
CommandLine ps_line();
CommandLine output_line();
CommandLine input_line();
CommandLine kill_line();
CommandLine fs_line();
CommandLine log_line();
CommandLine checkpoint_line();
CommandLine rewind_line();
CommandLine clone_line();
CommandLine refresh_line();
CommandLine stop_line();
CommandLine mcp_line();
CommandLine audit_line();
CommandLine ls_line();
CommandLine discard_line();
CommandLine gc_line();
CommandLine replay_line();
CommandLine explain_line();
CommandLine trust_line();
CommandLine doctor_line();
CommandLine policy_line();
CommandLine approvals_line();
CommandLine approve_line();
CommandLine refuse_line();
CommandLine why_line();
CommandLine grant_line();
CommandLine init_line();

}  // namespace remand
