#include "sandbox/gateway_sockets.hpp"

#include <linux/openat2.h>
#include <sys/signalfd.h>

#include <csignal>
#include <set>

#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/sockets.hpp"

namespace remand {
namespace {

using Kind = StandingListener::Kind;

[[noreturn]] void fail_to_listen(std::string_view purpose, const Endpoint& endpoint, std::string_view remedy = "") {
  const int error = errno;
  fail(code::setup_failed, "cannot listen at ", endpoint.text(), ' ', purpose, ": ", std::strerror(error), remedy);
}

Fd open_late_file(FdView root, std::string_view path) {
  Fd file = open_resolved(root, std::string(path).c_str(), O_RDWR, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
  if (!file) fail_errno("cannot open ", path, " in the sandbox");
  return file;
}

}  // namespace

GatewaySockets::GatewaySockets(Jail& jail, const Plan& plan, const NetworkGrants& grants)
    : socket_source_(jail.take_network_channel()), inside_(receive_network(socket_source_)) {
  if (inside_.has_redirects) redirects_ = plan.network.redirects;
  for (const auto& [port, spare] : plan.network.redirects) {
    if (!inside_.has_redirects) clashing_ports_.push_back(port);
  }
  listen_for_ports(grants);
  listen_for_addresses(grants);
  if (grants.adds_trust_roots()) lease_trust_files(jail.root());
}

void GatewaySockets::add(Fd listener, Kind kind, const Endpoint& destination) {
  if (!listener) return;
  listeners_.push_back({kind, listener.number(), destination});
  listener_sockets_.push_back(std::move(listener));
}

// No look-up comes before a connection to an address, so its listener cannot wait for one.
void GatewaySockets::listen_for_addresses(const NetworkGrants& grants) {
  std::set<Endpoint> endpoints;
  for (const auto& rule : grants.egress) {
    const auto address = Address::parse(rule.host);
    for (const Port port : rule.ports) {
      if (address) endpoints.insert({*address, port});
    }
  }
  for (const Endpoint& endpoint : endpoints) {
    Fd listener = listen_inside(socket_source_, endpoint, redirects_);
    if (!listener) fail_to_listen("inside the sandbox, for \"egress\"", endpoint);
    add(std::move(listener), Kind::address, endpoint);
  }
}

// "localhost" is either address, and IPv6 may be off.
void GatewaySockets::listen_for_ports(const NetworkGrants& grants) {
  for (const Address& address : {loopback_v4, loopback_v6}) {
    for (const auto& [inside, host] : grants.host_ports) {
      Fd listener = listen_inside(socket_source_, {address, inside}, redirects_);
      if (!listener && !address.is_v6) fail_to_listen("inside the sandbox, for ports.host", {address, inside});
      add(std::move(listener), Kind::host_port, {address, host});
    }
    for (const auto& [inside, host] : grants.published_ports) {
      Fd listener = listen_at(make_socket(family_of(address), SOCK_STREAM), {address, host});
      if (!listener && (!address.is_v6 || errno == EADDRINUSE)) {
        fail_to_listen("on the host, for ports.publish", {address, host},
                       R"(. An entry {"inside": PORT, "host": PORT} chooses another)");
      }
      add(std::move(listener), Kind::published_port, {address, inside});
    }
  }
}

// Making a certificate authority takes as long as starting a sandbox, and a client reads its trust roots
// before it connects. So the files stay empty, under a lease: whoever opens one waits, and this process
// gets SIGIO. The lease ends when the gateway has filled the file and closed it.
void GatewaySockets::lease_trust_files(FdView root) {
  pem_bundle_ = open_late_file(root, pem_bundle_path);
  java_store_ = open_late_file(root, java_store_path);
  sigset_t broken;
  ::sigemptyset(&broken);
  ::sigaddset(&broken, SIGIO);
  ::sigprocmask(SIG_BLOCK, &broken, nullptr);
  if (::fcntl(pem_bundle_.number(), F_SETLEASE, F_WRLCK) == 0 &&
      ::fcntl(java_store_.number(), F_SETLEASE, F_WRLCK) == 0)
    lease_breaks_ = Fd(::signalfd(-1, &broken, SFD_CLOEXEC | SFD_NONBLOCK));
}

void GatewaySockets::describe_in(GatewayBrief& brief) const {
  brief.resolver = inside_.resolver.number();
  brief.socket_source = socket_source_.number();
  for (const Fd& watcher : inside_.refusal_watchers) brief.refusal_watchers.push_back(watcher.number());
  brief.listeners = listeners_;
  brief.redirects = redirects_;
  brief.pem_bundle = pem_bundle_.number();
  brief.java_store = java_store_.number();
}

std::vector<FdView> GatewaySockets::triggers() const {
  std::vector<FdView> all{inside_.resolver};
  if (lease_breaks_) all.push_back(lease_breaks_);
  for (const auto* sockets : {&inside_.refusal_watchers, &listener_sockets_})
    all.insert(all.end(), sockets->begin(), sockets->end());
  return all;
}

}  // namespace remand
