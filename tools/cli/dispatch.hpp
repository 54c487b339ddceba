// The `main` that the launcher and its helper share.
#pragma once

#include <span>

#include "cli/arguments.hpp"

namespace remand {

struct Subcommand {
  std::string_view name;
  CommandLine (*describe)();
};

// Undoes what a caller can pass on that would break remand. `dispatch` does it too.
void prepare_process();

// A subcommand that is not among `own` goes to the review helper.
int dispatch(int argc, char** argv, std::span<const Subcommand> own);

}  // namespace remand
