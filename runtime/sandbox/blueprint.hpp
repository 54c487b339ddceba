// Everything that is decided about a sandbox before anything is created.
#pragma once

#include "plan/plan.hpp"
#include "sandbox/store.hpp"
#include "syscalls/program.hpp"

namespace remand {

struct Blueprint {
  std::string id;
  Manifest manifest;
  SyscallProfile profile;
  HostFacts facts;
  PlanOptions options;
  Plan plan;
};

// Throws for a manifest that cannot be honoured here.
Blueprint make_blueprint(Manifest manifest, const Caller& caller, const Store& store);

// The result's `enforcement`.
Json describe_enforcement(const Blueprint& blueprint);

}  // namespace remand
