// Makes one system call of a set-up fail, from outside, so that the programs under test need no hook.
//
//   probe fail-step REPORT SECONDS PROCESS CALL NTH ERRNO COMMAND... [';' COMMAND...]... ';' CLEANUP...
//
// A process is named by its descent: "1.0" is the first child of the second command. With a PROCESS that is
// none, nothing fails and every step is listed. The commands run until one fails, and the clean-up always does.
// The set-up is over once `probe` has been executed and, for the gateway, once that has its seccomp filter.
//
// It installs no filter of its own, which would set no_new_privs and so hide a failure to set it.
#include <elf.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <set>
#include <utility>

#include "verbs.hpp"

namespace {

struct Tracee {
  std::string name;
  int children = 0;
  std::map<std::uint64_t, int> counts;
  std::uint64_t call = 0;
  // Where its own calls come from. Those of the dynamic loader and of a sanitizer are no steps of remand's.
  std::pair<std::uint64_t, std::uint64_t> code{0, 0};
  bool is_failing = false;
  bool is_gateway = false;
  bool has_landlock = false;
};

std::string proc_path(pid_t pid, const char* file) { return "/proc/" + std::to_string(pid) + '/' + file; }

std::string program_of(pid_t pid) {
  std::string name;
  std::getline(std::ifstream(proc_path(pid, "comm")), name);
  return name;
}

// The C library's code, once that is mapped, or everything in a program that has no loader.
std::pair<std::uint64_t, std::uint64_t> own_code(pid_t pid) {
  std::ifstream maps(proc_path(pid, "maps"));
  bool has_loader = false;
  for (std::string line; std::getline(maps, line);) {
    has_loader = has_loader || line.find("/ld-") != std::string::npos;
    if (line.find("/libc.so") != std::string::npos && line.find(" r-x") != std::string::npos)
      return {std::stoull(line, nullptr, 16), std::stoull(line.substr(line.find('-') + 1), nullptr, 16)};
  }
  return {0, has_loader ? 0 : UINT64_MAX};
}

std::string name_of_call(std::uint64_t number) {
  char* known = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, static_cast<int>(number));
  std::string name = known != nullptr ? known : std::to_string(number);
  std::free(known);
  return name;
}

// Only for the reader of a failed test. Empty once the process is not dumpable.
std::string path_among(pid_t pid, const __ptrace_syscall_info& info) {
  for (const std::uint64_t address : {info.entry.args[0], info.entry.args[1]}) {
    std::array<char, 128> text{};
    const iovec here{text.data(), text.size() - 1};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    const iovec there{reinterpret_cast<void*>(address), text.size() - 1};
    std::string path = ::process_vm_readv(pid, &here, 1, &there, 1, 0) > 0 ? text.data() : "";
    if (!path.empty() && std::all_of(path.begin(), path.end(), [](char byte) { return byte > ' ' && byte < 127; }))
      return path;
  }
  return "-";
}

// On the way in, the call becomes a harmless one. On the way out, it gets its error.
void divert(pid_t pid, int error) {
  user_regs_struct registers{};
  iovec all{&registers, sizeof registers};
  ::ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#if defined(__x86_64__)
  (error == 0 ? registers.orig_rax : registers.rax) = error == 0 ? SYS_getpid : -error;
#elif defined(__aarch64__)
  int harmless = SYS_getpid;
  iovec number{&harmless, sizeof harmless};
  if (error == 0) ::ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &number);
  if (error != 0) registers.regs[0] = -error;
#else
#error "The tracer does not know this architecture's registers."
#endif
  ::ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

volatile std::sig_atomic_t is_overdue = 0;

class Tracer {
 public:
  explicit Tracer(const Words& words)
      : report_(words.at(0)),
        process_(words.at(2)),
        call_(words.at(3)),
        nth_(std::stoi(words.at(4))),
        error_(std::stoi(words.at(5))) {}

  // True when it exited with 0.
  bool run(const Words& command, int index, bool is_cleanup) {
    is_over_ = is_over_ || is_cleanup;
    const pid_t child = ::fork();
    if (child < 0) return false;
    if (child == 0) become(command);
    int status = 0;
    ::waitpid(child, &status, WUNTRACED);
    ::ptrace(PTRACE_SEIZE, child, 0,
             PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL);
    tracees_[child] = {.name = std::to_string(index)};
    starting_ = child;
    ::kill(child, SIGCONT);
    for (pid_t pid = 0; (pid = attend(status)) != child || WIFSTOPPED(status);) {
      if (pid < 0) return false;
    }
    report_ << "status " << (WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)) << '\n';
    return status == 0;
  }

  // This process adopts the orphans, so none can leave unseen. Those that stay die with it.
  void await_the_rest() {
    for (int status = 0; attend(status) > 0;) {
    }
    for (const auto& [pid, tracee] : tracees_) report_ << "left " << tracee.name << ' ' << program_of(pid) << '\n';
  }

 private:
  [[noreturn]] static void become(const Words& command) {
    std::vector<char*> argv;
    for (const auto& word : command) argv.push_back(const_cast<char*>(word.c_str()));
    argv.push_back(nullptr);
    ::raise(SIGSTOP);
    // The report's descriptor goes along on purpose: it stands for one that a caller has left open.
    ::execvp(argv[0], argv.data());
    ::_exit(127);
  }

  pid_t attend(int& status) {
    const pid_t pid = is_overdue != 0 ? -1 : ::waitpid(-1, &status, __WALL);
    if (pid < 0) return pid;
    if (!WIFSTOPPED(status)) {
      tracees_.erase(pid);
    } else if (tracees_.contains(pid)) {
      hear(pid, status);
    } else {
      // Its parent's stop, which names it, is still to come.
      unnamed_.insert(pid);
    }
    return pid;
  }

  void hear(pid_t pid, int status) {
    const int event = status >> 16;
    const int number = WSTOPSIG(status);
    if (event == PTRACE_EVENT_STOP && number != SIGTRAP) return static_cast<void>(::ptrace(PTRACE_LISTEN, pid, 0, 0));
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) hear_fork(pid);
    if (event == PTRACE_EVENT_EXEC) hear_exec(pid);
    const bool is_call = number == (SIGTRAP | 0x80);
    if (is_call) hear_call(pid);
    resume(pid, event == 0 && !is_call ? number : 0);
  }

  void resume(pid_t pid, int signal) {
    const Tracee& tracee = tracees_[pid];
    // An ancestor is followed too, because a child takes over what is known of its code.
    const bool may_fail = process_ == "none" || (!has_failed_ && process_.starts_with(tracee.name));
    const bool is_followed = tracee.is_failing || tracee.is_gateway || (may_fail && !is_over_ && pid != starting_);
    ::ptrace(is_followed ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, signal);
  }

  void hear_fork(pid_t pid) {
    unsigned long message = 0;
    if (::ptrace(PTRACE_GETEVENTMSG, pid, 0, &message) != 0) return;
    const auto child = static_cast<pid_t>(message);
    Tracee& parent = tracees_[pid];
    tracees_[child] = {.name = parent.name + '.' + std::to_string(parent.children++), .code = parent.code};
    if (unnamed_.erase(child) != 0) resume(child, 0);
  }

  void hear_exec(pid_t pid) {
    const std::string program = program_of(pid);
    Tracee& tracee = tracees_[pid];
    tracee.code = own_code(pid);
    tracee.is_gateway = program == "remand-gateway";
    if (pid == starting_) starting_ = 0;
    if (program == "probe") report_ << "ran\n";
    is_over_ = is_over_ || program == "probe";
  }

  void hear_call(pid_t pid) {
    Tracee& tracee = tracees_[pid];
    __ptrace_syscall_info info{};
    if (::ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof info, &info) <= 0) return;
    if (info.op == PTRACE_SYSCALL_INFO_EXIT) return hear_return(pid, info.exit.is_error == 0);
    tracee.call = info.entry.nr;
    if (tracee.code.second == 0) tracee.code = own_code(pid);
    const bool is_own = info.instruction_pointer >= tracee.code.first && info.instruction_pointer < tracee.code.second;
    if (!is_own || (is_over_ && !tracee.is_gateway)) return;
    const int nth = ++tracee.counts[tracee.call];
    tracee.is_failing = tracee.name == process_ && nth == nth_ && name_of_call(tracee.call) == call_;
    if (process_ != "none" && !tracee.is_failing) return;
    report_ << (tracee.is_failing ? "failed " : "step ") << tracee.name << ' ' << name_of_call(tracee.call) << ' '
            << nth << ' ' << program_of(pid) << ' ' << path_among(pid, info) << '\n';
    if (tracee.is_failing) divert(pid, 0);
    has_failed_ = tracee.is_failing;
  }

  void hear_return(pid_t pid, bool succeeded) {
    Tracee& tracee = tracees_[pid];
    if (std::exchange(tracee.is_failing, false)) return divert(pid, error_);
    if (!tracee.is_gateway || !succeeded) return;
    tracee.has_landlock = tracee.has_landlock || tracee.call == SYS_landlock_restrict_self;
    if (tracee.call != SYS_seccomp && tracee.call != SYS_prctl) return;
    const std::string rights = rights_in(proc_path(pid, "status"));
    if (rights.find("Seccomp=2") == std::string::npos) return;
    report_ << "gateway " << rights << " Landlock=" << tracee.has_landlock << '\n';
    tracee.is_gateway = false;
  }

  std::ofstream report_;
  std::string process_;
  std::string call_;
  int nth_;
  int error_;
  std::map<pid_t, Tracee> tracees_;
  std::set<pid_t> unnamed_;
  // Until its exec, a command is a copy of this program.
  pid_t starting_ = 0;
  bool has_failed_ = false;
  bool is_over_ = false;
};

bool fail_step(const Words& words) {
  struct sigaction action {};
  action.sa_handler = [](int) {
    is_overdue = 1;
    // In case the wait had not begun.
    ::alarm(1);
  };
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || ::sigaction(SIGALRM, &action, nullptr) != 0) return false;
  ::alarm(std::stoi(words.at(1)));
  Tracer tracer(words);
  bool goes_on = true;
  int index = 0;
  for (auto start = words.begin() + 6; start < words.end(); ++index) {
    const auto end = std::find(start, words.end(), ";");
    if (goes_on || end == words.end()) goes_on = tracer.run({start, end}, index, end == words.end());
    start = end == words.end() ? end : end + 1;
  }
  tracer.await_the_rest();
  return true;
}

}  // namespace

Verbs tracing() { return {{"fail-step", fail_step}}; }
