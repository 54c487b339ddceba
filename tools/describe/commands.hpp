// Every command line of the launcher and its helper, in the order of `remand --help`.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

struct Described {
  // "run", or with a verb "fs read".
  std::string name;
  std::string_view summary;
  CommandLine line;

  bool is_verb() const { return contains(name, " "); }
};

// A command comes before its verbs. Throws if the listings and the programs disagree.
std::vector<Described> all_commands();

// The tables that the completion scripts of packaging/completions look things up in.
std::string bash_table(const std::vector<Described>& commands);
std::string zsh_table(const std::vector<Described>& commands);
std::string fish_table(const std::vector<Described>& commands);

// For the pages of packaging/man.
std::string manual_of_commands(const std::vector<Described>& commands);
std::string manual_of_shell();

}  // namespace remand
