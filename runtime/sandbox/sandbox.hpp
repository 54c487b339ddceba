// The supervisor's side of one sandbox: start it, run commands in it, stop it.
#pragma once

#include <memory>
#include <optional>

#include "audit/log.hpp"
#include "budget/watchdog.hpp"
#include "jail/jail.hpp"
#include "sandbox/blueprint.hpp"
#include "sandbox/ending.hpp"
#include "sandbox/network.hpp"

namespace remand {

// Who asked for a sandbox, and for what.
struct Requester {
  std::string owner;
  Json labels = Json::object();
  std::string directory;
  Strings command;
};

class Sandbox {
 public:
  // Returns with the jail standing, or throws and leaves nothing behind.
  Sandbox(const Store& store, Blueprint blueprint, const Requester& requester);

  const Blueprint& blueprint() const { return blueprint_; }
  const SandboxFolder& folder() const { return folder_; }
  Jail& jail() { return *jail_; }
  Network& network() { return *network_; }
  AuditLog& audit() { return *audit_; }

  // Gives the next command a cgroup of its own, if there are any, and a watchdog.
  Watchdog prepare_for_command();

  // Kills whatever still runs, and closes the network.
  JailUsage halt();
  // After `halt`. Returns once no process, mount or layer is left.
  SealedChanges finish(const Json& how);

 private:
  void start(const Store& store, const Requester& requester);
  JailBounds prepare_bounds();
  void write_first_records(const Store& store, const Requester& requester);

  Blueprint blueprint_;
  SandboxFolder folder_;
  Json record_;
  std::optional<AuditLog> audit_;
  // Before the jail, so that it outlives the processes in it.
  std::optional<SandboxCgroup> cgroup_;
  std::unique_ptr<Jail> jail_;
  std::unique_ptr<Network> network_;
};

}  // namespace remand
