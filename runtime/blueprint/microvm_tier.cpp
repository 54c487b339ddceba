// The tier in which the workload has a virtual machine of its own.
#include <sched.h>

#include "base/units.hpp"
#include "blueprint/tier.hpp"
#include "guest/guest.hpp"
#include "guest/microvm/microvm.hpp"
#include "jail/filter.hpp"
#include "syscalls/shipped.hpp"

namespace remand {
namespace {

void fit_to_microvm(Blueprint& blueprint) {
  const Tier& tier = microvm_tier;
  const MicrovmChoice& choice = blueprint.manifest.microvm;
#ifndef __x86_64__
  tier.require("a sandbox on this host", "QEMU has its microvm machine only for x86-64");
#endif
  fit_to_any_guest(blueprint);
  if (blueprint.facts.caller.is_root_on_host())
    tier.require("a sandbox to root here", "no other id can be mapped, and virtiofsd needs /proc/sys unmasked");
  const std::string obstacle = obstacle_to_kvm(blueprint.facts.caller);
  if (!obstacle.empty() && !choice.emulate)
    fail(code::setup_failed, "the isolation microvm needs KVM, and ", obstacle, ". ", way_to_emulate,
         ". `remand doctor` checks the rest");

  MachineParts parts = find_machine_parts(blueprint.facts, choice.kernel);
  blueprint.guest_kernel = std::move(parts.kernel.path);
  blueprint.accelerator = obstacle.empty() ? "kvm" : "emulation";
  // A kernel sets up each page of its memory as it boots.
  blueprint.most_default_memory_bytes = (obstacle.empty() ? 4 : 2) * gibibyte;
  if (obstacle.empty()) {
    blueprint.guest_covers = "most bugs in the host's kernel: the workload has a virtual machine of its own, under KVM";
    blueprint.guest_leaves = "a bug in KVM, or one in QEMU or virtiofsd and then one in the host's kernel";
    return;
  }
  blueprint.guest_leaves =
      "a bug in the host's kernel: the virtual machine runs under emulation, which is no security boundary";
  blueprint.facts.warnings.push_back(
      {cat("the microVM runs under emulation, which is slow and is no security boundary, because ", obstacle),
       blueprint.options.is_live ? Warning::Shown::always : Warning::Shown::never});
}

std::unique_ptr<Guest> make_microvm_guest(const Blueprint& blueprint) {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  const MachineShape shape = shape_machine(blueprint.accelerator == "kvm" ? Accelerator::kvm : Accelerator::emulation,
                                           blueprint.limits, CPU_COUNT(&allowed));
  MachineParts parts = find_machine_parts(blueprint.facts, blueprint.guest_kernel);
  parts.initramfs = kept_initramfs(parts.kernel, parts.init, blueprint.state_directory);
  return std::make_unique<Guest>(
      make_microvm(std::move(parts), shape,
                   {kernel_filter(shipped_profile("nested")), shipped_profile("default").program}),
      blueprint.plan, blueprint.limits, guest_filter(blueprint.plan, blueprint.profile));
}

}  // namespace

const Tier microvm_tier{.isolation = Isolation::microvm,
                        .exec_source = "guest",
                        .to_holding_execs = "only the guest sees an exec, and the host does not trust it to ask",
                        .to_tracing = "the host does not see a guest's system calls",
                        .to_cgroups = "a cgroup of the host's cannot tell a guest's processes apart",
                        .to_mounting = obstacle_to_mounting_in_guest,
                        .fit = fit_to_microvm,
                        .make_guest = make_microvm_guest};

}  // namespace remand
