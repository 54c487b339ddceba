// The least that a sandbox with a held diff can do, for the benchmark: the namespaces, one overlay, and the command.
// It is no sandbox: the rest of the host stays in view.
//
//   floor WORKSPACE UPPER WORK CMD [ARG...]
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

namespace {

void require(bool succeeded, const char* step) {
  if (succeeded) return;
  std::perror(step);
  ::_exit(125);
}

void write_file(const char* path, const char* text) {
  const int file = ::open(path, O_WRONLY | O_CLOEXEC);
  require(file >= 0 && ::write(file, text, std::strlen(text)) > 0, path);
}

void map_to_itself(const char* path, unsigned id) {
  std::array<char, 32> line{};
  std::snprintf(line.data(), line.size(), "%u %u 1", id, id);
  write_file(path, line.data());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) return std::fputs("usage: floor WORKSPACE UPPER WORK CMD [ARG...]\n", stderr), 2;
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  require(::unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                    CLONE_NEWCGROUP) == 0,
          "unshare");
  write_file("/proc/self/setgroups", "deny");
  map_to_itself("/proc/self/uid_map", user);
  map_to_itself("/proc/self/gid_map", group);

  std::array<char, 4096> options{};
  std::snprintf(options.data(), options.size(), "lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", argv[1],
                argv[2], argv[3]);
  require(::mount("overlay", argv[1], "overlay", 0, options.data()) == 0 && ::chdir(argv[1]) == 0, "mount");

  const pid_t command = ::fork();
  require(command >= 0, "fork");
  if (command == 0) require(::execvp(argv[4], argv + 4) == 0, argv[4]);
  int status = 0;
  return ::waitpid(command, &status, 0) == command && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}
