// What `--help` prints.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

// The command line as it is after one of its verbs: that verb's operands, options and example.
CommandLine narrowed_to(const CommandLine& line, const Verb& verb);

// "-m, --manifest FILE|PRESET".
std::string spelling_of(const Option& option);

std::string general_help();
// `words` follow the command's name. If they start with a verb, the help is that verb's.
std::string command_help(std::string_view name, std::string_view summary, const CommandLine& line,
                         const Strings& words);

}  // namespace remand
