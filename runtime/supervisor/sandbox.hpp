// The supervisor's side of one sandbox: start it, run commands in it, stop it.
#pragma once

#include <memory>
#include <optional>

#include "audit/log.hpp"
#include "blueprint/blueprint.hpp"
#include "budget/watchdog.hpp"
#include "egress/network.hpp"
#include "enforcer/enforcer.hpp"
#include "guest/guest.hpp"
#include "intercept/trace.hpp"
#include "jail/jail.hpp"
#include "store/ending.hpp"
#include "store/kept_caches.hpp"
#include "supervisor/secret_guard.hpp"

namespace remand {

// What a sandbox's folder says of it from the start.
SandboxRecord make_record(const Blueprint& blueprint, const Requester& requester);
// The fields of the `start` record.
Json describe_start(const Blueprint& blueprint, const Requester& requester);
// So that it is found from its workspace.
void list_sandbox(const Store& store, const Blueprint& blueprint, const Requester& requester);

class Sandbox {
 public:
  // Returns with the jail standing. A `folder` is locked, has its record and no layers, and stays whatever happens.
  // Without one, a failure leaves nothing behind.
  Sandbox(const Store& store, Blueprint blueprint, const Requester& requester,
          std::optional<SandboxFolder> folder = {});

  const SandboxRecord& record() const { return record_; }
  const AuditLog& audit() const { return *audit_; }
  // Null when there is none.
  SandboxCgroup* cgroup() { return cgroup_ ? &*cgroup_ : nullptr; }
  const Blueprint& blueprint() const { return blueprint_; }
  const SandboxFolder& folder() const { return folder_; }
  Jail& jail() { return *jail_; }
  // Null unless the workload has a kernel of its own.
  Guest* guest() { return guest_.get(); }
  Network& network() { return *network_; }
  AuditLog& audit() { return *audit_; }

  // Null without a policy, and without --trace.
  PolicyEnforcer* enforcer() { return enforcer_.get(); }
  Trace* trace() { return trace_.get(); }
  // Lists the denials behind a command's complaints or, if there are none, behind the paths that it named.
  std::vector<Denial> infer_denials(const Strings& complaints, const Strings& missed_paths,
                                    const std::string& directory, std::optional<CommandNumber> command);
  JobTraits job_traits(bool has_reaper) const;
  WatchedSandbox to_watch();
  void log_overrun(const Overrun& overrun, std::optional<CommandNumber> command = {});
  SandboxInfo info() const;
  // Of the whole sandbox, or with one command's denials.
  Accounts accounts(const DenialTally* of_command = nullptr) const;
  // Puts the blueprint's manifest into the record.
  void record_manifest();

  ThrownPlaces thrown_places() const;
  // Of a task, before `finish`.
  Discarded discarded() const;

  // Kills whatever still runs, and closes the network.
  JailUsage halt();
  // After `halt`. Seals the changes, and removes the layers. With `leaves_trash` they may go to the store's trash
  // instead, which the caller then empties.
  SealedChanges finish(Ending ending, bool leaves_trash);

 private:
  void start(const Store& store, const Requester& requester);
  void build_on_guess();
  void begin_jail();
  void start_jail(const Store& store, const Requester& requester);
  JailBounds prepare_bounds();
  void write_first_records(const Store& store, const Requester& requester);

  Blueprint blueprint_;
  SandboxFolder folder_;
  SandboxRecord record_;
  std::optional<AuditLog> audit_;
  // Before the jail, so that it outlives the processes in it.
  std::optional<SandboxCgroup> cgroup_;
  std::unique_ptr<Guest> guest_;
  std::unique_ptr<Jail> jail_;
  std::optional<CacheKeeper> caches_;
  std::optional<TaskMemory> memory_;
  // Only once there is a secret to clear up after.
  std::optional<SecretGuard> secret_guard_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Trace> trace_;
  std::unique_ptr<PolicyEnforcer> enforcer_;
};

}  // namespace remand
