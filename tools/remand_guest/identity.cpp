#include "remand_guest/identity.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"

namespace remand {

void leave_workloads_id(const std::string& preload) {
  constexpr uid_t inits_id = 1;
  // The guest's /dev is memory that the disk budget does not see.
  if (::chmod("/dev", 0755) != 0 || ::chown("/dev", inits_id, 0) != 0 ||
      (!preload.empty() && ::chown(preload.c_str(), inits_id, 0) != 0))
    fail_errno("cannot close the guest's /dev");

  // gVisor lets a guest's init be killed like any process, and lets anyone open its files again through /proc/1/fd.
  // Only their owner and mode then stand in the way.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  if (::syscall(SYS_capget, &header, capabilities.data()) != 0 || ::prctl(PR_SET_KEEPCAPS, 1) != 0 ||
      ::setresuid(inits_id, inits_id, inits_id) != 0 || ::syscall(SYS_capset, &header, capabilities.data()) != 0 ||
      ::prctl(PR_SET_DUMPABLE, 0) != 0)
    fail_errno("cannot leave the workload's id");
}

}  // namespace remand
