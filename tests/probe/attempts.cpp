#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdio>

#include "verbs.hpp"

namespace {

long number(const std::string& word) { return static_cast<long>(std::stoul(word, nullptr, 0)); }

// NAME ARG...: an argument that starts with a digit is a number, and any other a string.
bool call(const Words& words) {
  std::array<long, 6> arguments{};
  for (std::size_t at = 1; at < words.size(); ++at) {
    const bool is_number = std::isdigit(words[at][0]) != 0;
    arguments.at(at - 1) = is_number ? number(words[at]) : reinterpret_cast<long>(words[at].c_str());
  }
  const long id = std::isdigit(words[0][0]) != 0 ? number(words[0]) : seccomp_syscall_resolve_name(words[0].c_str());
  return ::syscall(id, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]) >= 0;
}

// A leading "@" names an abstract socket.
bool connect_to(const Words& words) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = words.at(0).copy(address.sun_path, sizeof address.sun_path - 1);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  return ::connect(::socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<sockaddr*>(&address),
                   offsetof(sockaddr_un, sun_path) + length) == 0;
}

#ifdef __x86_64__
bool getpid_as_i386(const Words&) {
  long result = 20;
  asm volatile("int $0x80" : "+a"(result) : : "memory");
  return result > 0;
}
#endif

// Renames and executes while a timer fires every 200 microseconds, whose handler asks for no restarts.
bool work_in_a_signal_storm(const Words& words) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  const long interval_us = std::stol(words.at(1));
  const itimerval storm{{0, interval_us}, {0, interval_us}};
  if (::sigaction(SIGALRM, &action, nullptr) != 0 || ::setitimer(ITIMER_REAL, &storm, nullptr) != 0) return false;
  for (int round = 0; round < 300; ++round) {
    if (::rename(words.at(0).c_str(), "stormed") != 0 || ::rename("stormed", words[0].c_str()) != 0) return false;
    if (::execl("/no/such/program", "none", nullptr) == 0 || errno != ENOENT) return false;
    if (::execlp("no-such-program", "none", nullptr) == 0 || errno == EINTR) return false;
    if (::link("/no/such/file", "linked") == 0 || errno != ENOENT) return false;
  }
  return true;
}

// COMMAND...: runs it under the refusals of a container runtime's filter.
bool without_user_namespaces(const Words& words) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const scmp_arg_cmp makes_one{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER};
  for (const int id : {SYS_clone, SYS_unshare})
    seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), id, 1, &makes_one);
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t at = 0; at < words.size(); ++at) argv[at] = const_cast<char*>(words[at].c_str());
  return seccomp_load(filter) == 0 && ::execvp(argv[0], argv.data()) == 0;
}

bool opens(const std::string& path, int flags) { return ::open(path.c_str(), flags | O_NONBLOCK, 0644) >= 0; }

}  // namespace

Verbs attempts() {
  Verbs verbs{
      {"call", call},
      {"connect", connect_to},
      {"without-user-namespaces", without_user_namespaces},
      {"storm", work_in_a_signal_storm},
      {"read", [](const Words& words) { return opens(words.at(0), O_RDONLY); }},
      {"write", [](const Words& words) { return opens(words.at(0), O_WRONLY); }},
      {"create", [](const Words& words) { return opens(words.at(0), O_WRONLY | O_CREAT); }},
      {"rename", [](const Words& words) { return ::rename(words.at(0).c_str(), words.at(1).c_str()) == 0; }},
      {"trace", [](const Words& words) { return ::ptrace(PTRACE_SEIZE, number(words.at(0)), 0, 0) == 0; }},
  };
#ifdef __x86_64__
  verbs.emplace("i386", getpid_as_i386);
#endif
  return verbs;
}
