// What a gateway that has been taken over says to the supervisor of a real sandbox.
#include <netinet/in.h>

#include <memory>

#include "egress/network.hpp"
#include "premises.hpp"
#include "supervisor/sandbox.hpp"

namespace remand {
namespace {

constexpr std::string_view terms = R"({"host": {"toolchains": false, "caches": false}, "egress": ["api.test"],
  "ports": {"publish": [3000]}, "secrets": [{"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}]})";

bool is_local_socket(FdView fd) {
  int domain = 0;
  socklen_t length = sizeof domain;
  return ::getsockopt(fd.number(), SOL_SOCKET, SO_DOMAIN, &domain, &length) == 0 && domain == AF_UNIX;
}

class Impostor {
 public:
  Impostor() : sandbox_(premises_.store(), premises_.plan(terms), {.directory = premises_.workspace()}) {
    // A visitor to the published port starts the real gateway, whose place on the socket this then takes.
    const Fd visitor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in port{AF_INET, htons(3000), {htonl(INADDR_LOOPBACK)}};
    expect(::connect(visitor.number(), reinterpret_cast<const sockaddr*>(&port), sizeof port) == 0, "it listens");
    sandbox_.network().serve();
    const auto sources = sandbox_.network().sources();
    const auto link = std::find_if(sources.begin(), sources.end(), is_local_socket);
    std::array<int, 2> ends{};
    expect(link != sources.end() && ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 &&
               ::dup3(ends[0], link->number(), O_CLOEXEC) >= 0,
           "the gateway has started");
    ::close(ends[0]);
    supervisors_end_ = *link;
    channel_ = Channel(Fd(ends[1]));
    log_.read();
  }

  ~Impostor() {
    channel_ = {};
    sandbox_.halt();
    sandbox_.finish({.exit = {Outcome::stopped}, .accounts = sandbox_.accounts()}, false);
    expect(!check_audit_chain(sandbox_.folder().dir).fault, "the log verifies");
    expect(sandbox_.folder().ending().has_ended(), "the result reads back");
  }

  void say(std::string_view input) {
    Network& network = sandbox_.network();
    write_all(channel_.fd(), cat(input.substr(0, 16384), '\n'), "a message");
    while (is_readable(supervisors_end_)) {
      network.serve();
      while (is_readable(channel_.fd())) expect(channel_.fill(), "the supervisor goes on listening");
    }
    while (const auto answer = channel_.next())
      expect((*answer)["kind"].text() == "answer" && answer->keys().size() <= 3, "it gets answers, and no new terms");
    for (const auto& type : log_.read()) {
      expect(contains({"resolve", "connect", "request", "secret", "disconnect", "deny"}, type),
             "it can log only what a gateway does");
    }
    const Json result = network.describe();
    expect(result["network"]["upload_bytes"].integer() >= 0 && result["network"]["download_bytes"].integer() >= 0,
           "no total is negative");
    for (const Json& denial : result["denials"].items())
      expect(contains({"resolve", "connect", "request", "secret"}, denial["action"].text()), "it denies no more");
  }

 private:
  Premises premises_;
  Sandbox sandbox_;
  LogTail log_{sandbox_.folder()};
  FdView supervisors_end_;
  Channel channel_;
};

}  // namespace

void fuzz(std::string_view input) {
  // Never destroyed at exit, when the static objects that sealing needs are gone.
  static auto& impostor = *new std::unique_ptr<Impostor>;
  static int inputs = 0;
  if (!impostor) impostor = std::make_unique<Impostor>();
  impostor->say(input);
  if (++inputs % 500 == 0) impostor.reset();
}

}  // namespace remand
