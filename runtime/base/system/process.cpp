#include "base/system/process.hpp"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/system/shortage.hpp"

namespace remand {

std::optional<std::string> environment_value(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string current_directory() {
  std::array<char, PATH_MAX> path;
  if (::getcwd(path.data(), path.size()) == nullptr) fail_errno("cannot find the current directory");
  return path.data();
}

std::optional<std::string> real_path(const std::string& path) {
  // realpath(3) makes a system call for each part. Most paths have no symlink, and one call shows that.
  if (path.starts_with('/')) {
    if (open_resolved(FdView(AT_FDCWD), path.c_str(), O_PATH, RESOLVE_NO_SYMLINKS)) return normalise_path(path);
    if (errno == ENOENT) return std::nullopt;
  }
  std::array<char, PATH_MAX> resolved;
  if (!is_found(::realpath(path.c_str(), resolved.data()) != nullptr, path)) return std::nullopt;
  return resolved.data();
}

std::optional<std::string> link_text(const std::string& link) {
  std::array<char, PATH_MAX> text;
  const ssize_t length = ::readlink(link.c_str(), text.data(), text.size());
  return length > 0 ? std::optional(std::string(text.data(), length)) : std::nullopt;
}

std::string real_path_so_far(const std::string& absolute) {
  if (auto whole = real_path(absolute)) return *whole;
  return normalise_path(join_path(real_path_so_far(std::string(parent_of(absolute))), name_of(absolute)));
}

bool map_single_id(const std::string& process, IdPair inside, IdPair outside) {
  const std::string folder = cat("/proc/", process, '/');
  // An unprivileged writer is refused gid_map while setgroups is permitted. A privileged one leaves it
  // permitted, because the child must shed root's groups.
  if (inside == outside && !try_write_file(folder + "setgroups", "deny")) return false;
  return try_write_file(folder + "uid_map", cat(inside.user, ' ', outside.user, " 1")) &&
         try_write_file(folder + "gid_map", cat(inside.group, ' ', outside.group, " 1"));
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool gain_owner_capabilities() {
  const IdPair own{::geteuid(), ::getegid()};
  // Root has them already, and a namespace would take them away for every other owner.
  return own.user == 0 || (::unshare(CLONE_NEWUSER) == 0 && map_single_id("self", own, own));
}

std::string run_in_child(const std::function<std::string()>& work) {
  return run_in_child_with([&](FdView) { return work(); });
}

std::string run_in_child_with(const std::function<std::string(FdView)>& work) {
  Pipe reply = make_pipe();
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) fail_errno("cannot start a helper process");
  if (child == 0) {
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(errno);
    // The first line is the error code, and is empty for an answer.
    std::string text;
    try {
      text = cat('\n', work(reply.write_end));
    } catch (const Error& error) {
      text = cat(error.code(), '\n', error.what());
    } catch (const std::exception& error) {
      text = cat(code::system, '\n', error.what());
    }
    ::_exit(try_write_all(reply.write_end, text) ? 0 : errno);
  }
  reply.write_end.close();
  const std::string text = read_all(reply.read_end, "a helper's answer");
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) != child) fail_errno("cannot wait for a helper process");
  if (status != 0) {
    fail(code::system, "a helper process ended early",
         WIFSIGNALED(status) ? cat(", by signal ", WTERMSIG(status)) : cat(": ", std::strerror(WEXITSTATUS(status))));
  }
  const auto newline = text.find('\n');
  if (newline != 0) throw Error(text.substr(0, newline), text.substr(newline + 1));
  return text.substr(1);
}

void exit_and_then(int status, const std::function<void()>& work) {
  constexpr std::size_t stack_bytes = std::size_t{1} << 20;
  const auto go_on = [](void* argument) noexcept {
    const sigset_t none{};
    ::setsid();
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    try {
      if (::chdir("/") == 0) (*static_cast<const std::function<void()>*>(argument))();
    } catch (const std::exception&) {
      return 1;
    }
    return 0;
  };
  // A caller that reads the streams to their end must not wait for the child. The three numbers stay taken.
  const int null = ::open("/dev/null", O_RDWR);
  if (::dup2(null, 0) != 0 || ::dup2(null, 1) != 1 || ::dup2(null, 2) != 2 || ::close_range(3, ~0U, 0) != 0)
    ::_exit(status);
  // Under this policy the child takes the processor from neither this process nor its caller.
  const sched_param unused{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &unused);
  auto* const argument = const_cast<std::function<void()>*>(&work);
  // A child that inherits the memory itself spares this process both copying it and freeing it. But the exit could kill
  // another thread while that holds the heap's lock. The kernel refuses this `unshare` if there is one.
  void* const stack = ::unshare(CLONE_THREAD) == 0 ? ::mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)
                                                   : MAP_FAILED;
  if (stack != MAP_FAILED) {
    ::clone(go_on, static_cast<char*>(stack) + stack_bytes, CLONE_VM | SIGCHLD, argument);
  } else if (::fork() == 0) {
    ::_exit(go_on(argument));
  }
  ::_exit(status);
}

}  // namespace remand
