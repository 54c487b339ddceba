// What a microVM needs of the host.
#pragma once

#include "guest/microvm/linux_image.hpp"
#include "plan/facts.hpp"

namespace remand {

inline constexpr const char* kvm_device = "/dev/kvm";
inline constexpr std::string_view way_to_emulate =
    R"(To try the tier without KVM, set REMAND_ISOLATION=microvm-emulated in place of --isolation, or put )"
    R"("microvm": {"emulate": true} in the manifest. That is no security boundary, and meets no policy)";

struct MachineParts {
  std::string qemu;
  std::string file_server;
  std::string init;
  LinuxImage kernel;
  // Only for a start.
  std::string initramfs;
};

// `kernel` is the manifest's. Without one it is REMAND_KERNEL's, or the host's own. None of the parts may lie where a
// workload could have put it. Throws, and says what to install.
MachineParts find_machine_parts(const HostFacts& facts, const std::string& kernel);

// Why the sandbox cannot use KVM, with the remedy. Empty when it can.
std::string obstacle_to_kvm(const Caller& caller, const std::string& device = kvm_device);

}  // namespace remand
