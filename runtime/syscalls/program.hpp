// Classic BPF programs for seccomp.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace remand {

using BpfProgram = std::vector<sock_filter>;

// One program in which `second` decides the calls that `first` allows. The kernel compiles each
// filter that is installed, so one is quicker than two.
BpfProgram chain(std::span<const sock_filter> first, std::span<const sock_filter> second);

struct SyscallProfile {
  BpfProgram program;
  // The workload may build sandboxes of its own. Landlock's file rules and the masks over /proc
  // would each prevent that, so both are left out.
  bool nested = false;
  // Each call that names a file goes to the supervisor first.
  bool traces = false;
};

// Answers by the call's number alone. Neighbours with one answer are tested as a range, which libseccomp cannot do:
// the program is a third as long, and the kernel compiles it for each command. The architecture must be checked first.
BpfProgram answer_by_number(const std::map<std::uint32_t, std::uint32_t>& answers, std::uint32_t otherwise);

}  // namespace remand
