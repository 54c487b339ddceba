// gVisor as a guest kernel: rootless runsc, on the jail's root and network.
#pragma once

#include <memory>

#include "guest/kernel.hpp"
#include "plan/facts.hpp"
#include "syscalls/program.hpp"

namespace remand {

struct GuestPrograms {
  std::string kernel;
  std::string init;
};

// On the caller's PATH, and never where a workload could have put it. Throws when either is missing.
GuestPrograms find_gvisor(const HostFacts& facts);

// `filter` confines runsc on the host.
std::unique_ptr<GuestKernel> make_gvisor(GuestPrograms programs, BpfProgram filter, bool is_live);

}  // namespace remand
