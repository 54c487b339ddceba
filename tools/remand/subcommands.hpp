// The launcher's own subcommands.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

CommandLine run_line();
CommandLine audit_line();
CommandLine ls_line();
CommandLine discard_line();
CommandLine gc_line();
CommandLine replay_line();
CommandLine explain_line();
CommandLine trust_line();
CommandLine doctor_line();

}  // namespace remand
