#include "syscalls/program.hpp"

#include <linux/seccomp.h>

#include <cstdint>

namespace remand {

BpfProgram chain(std::span<const sock_filter> first, std::span<const sock_filter> second) {
  BpfProgram joined(first.begin(), first.end());
  for (std::size_t at = 0; at < joined.size(); ++at) {
    if (joined[at].code != (BPF_RET | BPF_K) || joined[at].k != SECCOMP_RET_ALLOW) continue;
    joined[at] = BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(joined.size() - at - 1));
  }
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

}  // namespace remand
