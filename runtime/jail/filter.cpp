#include "jail/filter.hpp"

#include <linux/falloc.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>

#include "syscalls/file_calls.hpp"
#include "syscalls/refusals.hpp"

namespace remand {
namespace {

static_assert(std::endian::native == std::endian::little, "the low half of an argument is loaded first");

constexpr std::uint32_t unchanged_id = 0xffff'ffff;

constexpr sock_filter load(std::size_t offset) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
}
constexpr sock_filter load_argument(std::size_t index) { return load(offsetof(seccomp_data, args) + 8 * index); }
constexpr sock_filter answer(std::uint32_t action) { return BPF_STMT(BPF_RET | BPF_K, action); }
constexpr sock_filter skip(std::uint32_t value, std::uint8_t if_equal, std::uint8_t otherwise) {
  return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise);
}

// `body` must end in an answer.
void on_call(BpfProgram& program, std::uint32_t call, const BpfProgram& body) {
  program.push_back(skip(call, 0, static_cast<std::uint8_t>(body.size())));
  program.insert(program.end(), body.begin(), body.end());
}

// The kernel answers EINVAL for an id that is not mapped, which tar, cp and rsync take for a real
// failure. Outside, root could give a file away and anyone could pick another of their groups, so
// those report success and do nothing. libseccomp cannot compare one argument twice.
BpfProgram ownership_check(std::size_t user_argument, IdPair own) {
  const std::uint32_t pretend = SECCOMP_RET_ERRNO;
  return {load_argument(user_argument),
          skip(unchanged_id, 2, 0),
          skip(own.user, 1, 0),
          answer(own.user == 0 ? pretend : SECCOMP_RET_ERRNO | EPERM),
          load_argument(user_argument + 1),
          skip(unchanged_id, 2, 0),
          skip(own.group, 1, 0),
          answer(pretend),
          answer(SECCOMP_RET_ALLOW)};
}

void excuse_ownership(BpfProgram& special, const Plan& plan) {
#ifdef SYS_chown
  on_call(special, SYS_chown, ownership_check(1, plan.ids));
  on_call(special, SYS_lchown, ownership_check(1, plan.ids));
#endif
  on_call(special, SYS_fchown, ownership_check(1, plan.ids));
  on_call(special, SYS_fchownat, ownership_check(2, plan.ids));
}

void report_renames(BpfProgram& special) {
  const BpfProgram notify{answer(SECCOMP_RET_USER_NOTIF)};
#ifdef SYS_rename
  on_call(special, SYS_rename, notify);
#endif
  on_call(special, SYS_renameat, notify);
  on_call(special, SYS_renameat2, notify);
}

long install(const BpfProgram& program, unsigned long flags) {
  const sock_fprog filter{static_cast<unsigned short>(program.size()), const_cast<sock_filter*>(program.data())};
  return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

}  // namespace

BpfProgram command_filter(const Plan& plan, const SyscallProfile& profile) {
  // The profile has dealt with other architectures before this part runs.
  BpfProgram special{load(offsetof(seccomp_data, nr))};
  const BpfProgram notify{answer(SECCOMP_RET_USER_NOTIF)};
  for (const FileCall& call : profile.traces ? file_calls() : std::span<const FileCall>())
    on_call(special, call.number, notify);
  // The kernel gives this answer only while the supervisor's listener is open. After its death, a listener of the
  // workload's own could let the refused calls go on.
  on_call(special, SYS_seccomp,
          {load_argument(1), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 1),
           answer(SECCOMP_RET_ERRNO | EBUSY), answer(SECCOMP_RET_ALLOW)});
  on_call(special, SYS_execve, notify);
  on_call(special, SYS_execveat, notify);
  // It takes a gibibyte in two milliseconds, which no watchdog could follow.
  on_call(special, SYS_fallocate, notify);
  const bool renames_need_repair = std::any_of(plan.layers.begin(), plan.layers.end(),
                                               [](const Layer& layer) { return layer.kind == Layer::Kind::overlay; });
  if (renames_need_repair) report_renames(special);
  excuse_ownership(special, plan);
  special.push_back(answer(SECCOMP_RET_ALLOW));
  return chain(with_refusals_reported(profile.program), special);
}

BpfProgram guest_filter(const Plan& plan, const SyscallProfile& profile) {
  BpfProgram special{load(offsetof(seccomp_data, nr))};
  excuse_ownership(special, plan);
  special.push_back(answer(SECCOMP_RET_ALLOW));
  return chain(profile.program, special);
}

BpfProgram kernel_filter(const SyscallProfile& profile) {
  BpfProgram special{load(offsetof(seccomp_data, nr))};
  // There can be only one listener. gVisor takes EINVAL for a kernel that has none, and does without.
  on_call(special, SYS_seccomp,
          {load_argument(1), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 1),
           answer(SECCOMP_RET_ERRNO | EINVAL), answer(SECCOMP_RET_ALLOW)});
  // It punches a hole whenever its guest frees memory.
  on_call(special, SYS_fallocate,
          {load_argument(1), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FALLOC_FL_PUNCH_HOLE, 0, 1),
           answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_USER_NOTIF)});
  report_renames(special);
  special.push_back(answer(SECCOMP_RET_ALLOW));
  return chain(profile.program, special);
}

bool install_filter(const BpfProgram& program) noexcept { return install(program, 0) == 0; }

int install_listening_filter(const BpfProgram& program) noexcept {
  // From Linux 5.19: once the supervisor has a call in hand, only a fatal signal interrupts it.
  constexpr unsigned long wait_killable = 1U << 5;
  long listener = install(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | wait_killable);
  if (listener < 0 && errno == EINVAL) listener = install(program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
  return static_cast<int>(listener);
}

}  // namespace remand
