// The verbs of `remand policy`.
#pragma once

#include "cli/arguments.hpp"

namespace remand {

int run_policy_check(const Arguments& arguments);
int run_policy_stats(const Arguments& arguments);

}  // namespace remand
