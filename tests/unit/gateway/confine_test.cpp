#include "gateway/confine.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <functional>

#include "catch.hpp"

using namespace remand;

namespace {

// The errno of a call in a child, or zero when it succeeds.
int outcome_of(const std::function<long()>& call, bool is_confined) {
  const pid_t child = ::fork();
  if (child == 0) {
    if (is_confined) confine_gateway({::geteuid(), ::getegid()});
    ::_exit(call() < 0 ? errno : 0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

}  // namespace

TEST_CASE("the gateway can reach the network and the resolver's settings, and nothing of the caller's") {
  std::string canary = "/tmp/remand-canary-XXXXXX";
  ::close(::mkstemp(canary.data()));
  const auto check = [](const std::function<long()>& call, int when_confined) {
    CHECK(outcome_of(call, false) == 0);
    CHECK(outcome_of(call, true) == when_confined);
  };
  check([] { return ::socket(AF_INET, SOCK_STREAM, 0); }, 0);
  check([] { return ::open("/etc/passwd", O_RDONLY); }, 0);
  check([&] { return ::open(canary.c_str(), O_RDONLY); }, EACCES);
  check([&] { return ::open(canary.c_str(), O_WRONLY); }, ENOSYS);
  check([] { return ::socket(AF_UNIX, SOCK_STREAM, 0); }, ENOSYS);
  check([] { return ::execl("/bin/true", "true", nullptr); }, ENOSYS);
  check([parent = ::getpid()] { return ::kill(parent, 0); }, ENOSYS);
  ::unlink(canary.c_str());
}
