// What holds a process in, as it sees that itself.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>

#include "verbs.hpp"

namespace {

std::string outcome(bool worked) { return worked ? "ok" : ::strerrorname_np(errno); }

std::string content_of(const std::string& path) {
  std::ifstream file(path);
  if (!file) return outcome(false);
  std::string text;
  for (std::string word; file >> word;) text += (text.empty() ? "" : " ") + word;
  std::replace(text.begin(), text.end(), '\0', ' ');
  return text;
}

std::string open_descriptors() {
  std::string numbers;
  for (int number = 0; number < 1024; ++number) {
    if (::fcntl(number, F_GETFD) >= 0) numbers += std::to_string(number) + ' ';
  }
  return numbers;
}

// The kernel does not tell, but it takes sixteen layers and no more.
int landlock_layers() {
  const pid_t child = ::fork();
  if (child == 0) {
    const std::uint64_t execution = 1;
    const long rules = ::syscall(SYS_landlock_create_ruleset, &execution, sizeof execution, 0);
    int left = 16;
    while (left > 0 && ::syscall(SYS_landlock_restrict_self, rules, 0) == 0) --left;
    ::_exit(errno == E2BIG ? left : 0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

void show_mounts() {
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    std::array<std::string, 7> fields;
    std::istringstream words(line);
    for (std::string& field : fields) words >> field;
    // The last is "-" unless the mount shares its changes with another.
    std::cout << "mount:" << fields[4] << ' ' << fields[5] << ' ' << fields[6] << '\n';
  }
}

// Only a sandbox's own resolver knows the name.
std::string fetch_from(const std::string& host) {
  addrinfo* found = nullptr;
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  ::setenv("RES_OPTIONS", "timeout:5 attempts:1", 1);
  if (::getaddrinfo(host.c_str(), "80", &wanted, &found) != 0) return "unknown";
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  const std::string request = "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n";
  std::array<char, 13> reply{};
  const bool worked = ::connect(socket, found->ai_addr, found->ai_addrlen) == 0 &&
                      ::send(socket, request.data(), request.size(), MSG_NOSIGNAL) > 0 &&
                      ::recv(socket, reply.data(), reply.size() - 1, MSG_WAITALL) >= 0;
  ::freeaddrinfo(found);
  return worked ? reply.data() : outcome(false);
}

// Prints a line for each fact. Each argument is read:PATH, write:PATH or fetch:HOST.
bool show_confinement(const Words& words) {
  std::cout << "descriptors " << open_descriptors() << '\n';
  for (const std::string kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"})
    std::cout << "namespace:" << kind << ' ' << std::filesystem::read_symlink("/proc/self/ns/" + kind).string() << '\n';
  std::cout << "rights " << rights_in("/proc/self/status") << "\ninit-rights " << rights_in("/proc/1/status")
            << "\ninit-environment " << content_of("/proc/1/environ") << "\ninit-arguments "
            << content_of("/proc/1/cmdline") << "\nids " << content_of("/proc/self/uid_map") << "\nhost "
            << content_of("/proc/sys/kernel/hostname") << "\nlandlock " << landlock_layers() << "\nleads-session "
            << (::getsid(0) == ::getpid()) << "\nunshare " << outcome(::unshare(CLONE_NEWUSER) == 0) << '\n';
  rlimit processes{};
  ::getrlimit(RLIMIT_NPROC, &processes);
  std::cout << "processes " << processes.rlim_max << "\ninterfaces";
  for (const auto* each = ::if_nameindex(); each != nullptr && each->if_index != 0; ++each)
    std::cout << ' ' << each->if_name;
  std::cout << '\n';
  show_mounts();
  for (char** variable = environ; *variable != nullptr; ++variable) std::cout << "variable:" << *variable << '\n';
  for (const std::string& word : words) {
    const std::string target = word.substr(word.find(':') + 1);
    std::cout << word << ' '
              << (word.starts_with("read:")    ? content_of(target)
                  : word.starts_with("write:") ? outcome(static_cast<bool>(std::ofstream(target) << "written"))
                                               : fetch_from(target))
              << '\n';
  }
  std::cout << "end" << std::endl;
  return true;
}

// Adds a filter that allows everything: "with" or "without" a listener of its own.
bool add_filter(const Words& words) {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{1, &allow};
  const unsigned long flags = words.at(0) == "with" ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) >= 0;
}

}  // namespace

std::string rights_in(const std::string& status_file) {
  const std::set<std::string> wanted{
      "Uid:", "Gid:", "CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:", "NoNewPrivs:", "Seccomp:"};
  std::ifstream status(status_file);
  std::string rights;
  for (std::string name, value; status >> name;) {
    if (wanted.contains(name) && status >> value)
      rights += (rights.empty() ? "" : " ") + name.substr(0, name.size() - 1) + '=' + value;
  }
  return rights;
}

Verbs confinement() { return {{"confinement", show_confinement}, {"filter", add_filter}}; }
