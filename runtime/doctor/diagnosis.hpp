// From what the kernel refused to the layer that refused it, and the step that lifts it.
#pragma once

#include "doctor/trials.hpp"

namespace remand {

// What the host shows of the things that can stand in the way.
struct HostSigns {
  std::string executable;
  bool is_in_container = false;
  bool has_seccomp_filter = false;
  // This process's AppArmor profile. Empty when it has none.
  std::string apparmor_profile;
  bool apparmor_restricts_namespaces = false;
  bool enforces_selinux = false;
  // Debian's kernel.unprivileged_userns_clone is 0.
  bool forbids_unprivileged_clone = false;
  // The first user.max_*_namespaces that is 0.
  std::string exhausted_sysctl;
  bool has_masked_proc = false;
};

HostSigns read_host_signs();

struct Diagnosis {
  // kernel, sysctl, apparmor, seccomp, masked-proc, selinux, outer-sandbox, capability or chroot.
  std::string layer;
  std::string cause;
  std::string remedy;
};

// Pure.
Diagnosis diagnose(const FailedTrial& refusal, const HostSigns& signs);

// Sentences to add to the error of a launch. Empty when the host is not at fault.
std::string explain_failed_launch();

// The shipped profile, for the programs in this folder.
std::string apparmor_profile_for(std::string_view folder);

}  // namespace remand
