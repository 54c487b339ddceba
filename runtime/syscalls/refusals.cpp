#include "syscalls/refusals.hpp"

#include <seccomp.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace remand {

BpfProgram with_refusals_reported(BpfProgram program) {
  for (sock_filter& step : program) {
    if (step.code == (BPF_RET | BPF_K) && (step.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO &&
        (step.k & SECCOMP_RET_DATA) != ENOSYS)
      step.k = SECCOMP_RET_USER_NOTIF;
  }
  return program;
}

// Only the instructions that libseccomp writes. Any other refuses the call.
int error_for(const BpfProgram& program, const seccomp_data& call) {
  std::uint32_t value = 0;
  for (std::size_t at = 0; at < program.size(); ++at) {
    const sock_filter& step = program[at];
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        if (step.k + sizeof value > sizeof call) return EPERM;
        std::memcpy(&value, reinterpret_cast<const char*>(&call) + step.k, sizeof value);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        value &= step.k;
        break;
      case BPF_JMP | BPF_JA:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        at += value == step.k ? step.jt : step.jf;
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        at += value > step.k ? step.jt : step.jf;
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        at += value >= step.k ? step.jt : step.jf;
        break;
      case BPF_RET | BPF_K:
        if (step.k == SECCOMP_RET_ALLOW) return 0;
        return (step.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO && (step.k & SECCOMP_RET_DATA) != 0
                   ? static_cast<int>(step.k & SECCOMP_RET_DATA)
                   : EPERM;
      default:
        return EPERM;
    }
  }
  return EPERM;
}

std::string name_of_syscall(int number) {
  const std::unique_ptr<char, decltype(&std::free)> name(seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number),
                                                         std::free);
  return name ? name.get() : std::to_string(number);
}

}  // namespace remand
