// Rules that can never decide anything, taking each field but `args` for a single value.
#pragma once

#include "policy/policy.hpp"

namespace remand {

struct DeadRule {
  std::string id;
  std::string reason;
};

std::vector<DeadRule> find_dead_rules(const Policy& policy);

}  // namespace remand
