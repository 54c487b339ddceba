// The plan of an earlier task, as a guess at the next one's. Nothing runs in a jail that was built from it until a
// fresh survey has led to the same plan, so one that is stale costs only time.
#pragma once

#include "blueprint/blueprint.hpp"

namespace remand {

// What most often makes two tasks' plans differ. Tasks that take turns would otherwise keep replacing each other's.
std::string key_for_plan_of(const Manifest& manifest);
// All of a plan that building its jail depends on.
std::string jail_form_of(const Plan& plan);

// These go by the blueprint's `memory_key`, and do nothing without one.
bool recall_plan(Blueprint& blueprint);
void remember_plan(const Blueprint& blueprint);

}  // namespace remand
