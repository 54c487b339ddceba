// The supervisor's side of a sandbox's network. It starts the gateway when that is first needed, and
// writes the log on its behalf. It parses nothing that the workload or a host has sent.
#pragma once

#include <set>

#include "sandbox/blueprint.hpp"
#include "sandbox/denials.hpp"
#include "sandbox/gateway_process.hpp"
#include "sandbox/gateway_sockets.hpp"
#include "sandbox/secrets.hpp"

namespace remand {

class Network {
 public:
  // For a jail that stands. Throws when a port is taken or a secret is missing.
  Network(Blueprint& blueprint, Jail& jail, AuditLog& audit, const std::string& owner);

  // To add to a command's environment.
  const Strings& variables() const { return variables_; }
  // Call `serve` when one of these is readable.
  std::vector<FdView> sources() const;
  void serve();
  // The caller has asked the command to end, and it may take its time.
  void cancel();
  // Once the workload is gone. What it had sent gets a moment to leave.
  void close();

  const std::optional<Overrun>& overrun() const { return overrun_; }
  const Secrets& secrets() const { return secrets_; }
  // The result's `denials` and `network`.
  Json describe(const Denials::Mark& since = {}) const;
  const Denials& denials() const { return denials_; }
  // What the caller must be told.
  Strings notices() const;

 private:
  void start_gateway();
  void hear_gateway();
  void hear(const Json& message);
  void hear_refused(Port port);
  void lose_gateway(const std::string& how);
  std::string text_of(const Json& value) const;

  const Blueprint& blueprint_;
  const NetworkGrants& grants_;
  AuditLog& audit_;
  Proxies proxies_;
  Strings notices_;
  Denials denials_;
  // Until the gateway has them. After that, its death closes them.
  std::optional<GatewaySockets> sockets_;
  Secrets secrets_;
  Strings variables_;
  std::optional<GatewayProcess> gateway_;
  bool is_ready_ = false;
  bool has_finished_ = false;
  std::optional<std::string> gateway_error_;
  std::optional<Overrun> overrun_;
  std::uint64_t uploaded_ = 0;
  std::uint64_t downloaded_ = 0;
  std::set<Port> host_listeners_;
  std::optional<std::uint64_t> host_listeners_read_ms_;
};

}  // namespace remand
