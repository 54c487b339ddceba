// Everything that is decided about a sandbox before anything is created.
#pragma once

#include "budget/limits.hpp"
#include "budget/subtree.hpp"
#include "plan/plan.hpp"
#include "store/store.hpp"
#include "syscalls/program.hpp"

namespace remand {

struct Blueprint {
  std::string id;
  std::string state_directory;
  Manifest manifest;
  SyscallProfile profile;
  HostFacts facts;
  PlanOptions options;
  Plan plan;
  // The plan is an earlier task's. It serves only to build a jail, and `facts` has nothing yet but the caller.
  bool is_guess = false;
  // Under this the plan is worth remembering. Empty when it is not, or is remembered already.
  std::string memory_key;
  Limits limits;
  CgroupOffer cgroup;
  // The programs of a tier with a guest kernel.
  std::string guest_kernel;
  std::string guest_init;
  // What that kernel guards against, if anything, and what it does not.
  std::string guest_covers;
  std::string guest_leaves;
  // Of a virtual machine: "kvm" or "emulation", and the most memory that it has unless a budget is declared.
  std::optional<std::string> accelerator;
  std::optional<std::uint64_t> most_default_memory_bytes;
};

// Throws for a manifest that cannot be honoured here. With an id, it is for that live sandbox.
Blueprint make_blueprint(Manifest manifest, const Caller& caller, const Store& store,
                         const std::optional<std::string>& live_id = {});

// The same for a task, but with a guess for a plan if there is one. The jail can then be built while the host is
// surveyed.
Blueprint guess_blueprint(Manifest manifest, const Caller& caller, const Store& store);
// Makes the survey, and puts the real plan in the place of the guess. True if the two build the same jail.
bool check_guess(Blueprint& blueprint);

// Goes on without a cgroup, unless the manifest or REMAND_CGROUP insists on one.
void do_without_cgroup(Blueprint& blueprint, const std::string& obstacle);

// A line for each budget, with its default filled in and its mechanism.
Strings describe_budgets(const Blueprint& blueprint);

// The budgets that hold on this host when a manifest declares none.
Budgets default_budgets();
Enforcement describe_enforcement(const Blueprint& blueprint);
Strings warnings_shown(const Blueprint& blueprint, Warning::Shown when);

}  // namespace remand
