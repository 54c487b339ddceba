// What one manifest grants and another does not.
#pragma once

#include "manifest/manifest.hpp"

namespace remand {

struct Widening {
  // The manifest's key.
  std::string key;
  std::string text;
};

// Whatever cannot be shown to be as narrow as before counts as wider. `defaults` stand in for absent budgets.
std::vector<Widening> find_widenings(const Manifest& before, const Manifest& after, const Budgets& defaults);

// From `ro` to `write-through`.
int reach_of(MountMode mode);
// A value of `budgets`, in whatever its unit is.
long double budget_amount(const Json& value);

}  // namespace remand
