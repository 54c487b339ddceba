// A sandbox's policies at work: it rules on each action, holds those that wait for approval, and watches
// for what trips a breaker.
#pragma once

#include <deque>
#include <list>
#include <set>

#include "base/waits.hpp"
#include "referee/referee.hpp"
#include "sandbox/network.hpp"
#include "sandbox/policy_watch.hpp"

namespace remand {

class Oversight {
 public:
  struct Identity {
    std::string state_directory;
    std::string owner;
    // A task has none, and goes by its id.
    std::optional<std::string> key;
    Json context;
  };

  // An action that waits.
  struct Plea {
    Action action;
    std::optional<CommandNumber> command;
    // Called once, unless the action is withdrawn. It must list the denial.
    std::function<void(const std::optional<Denial>&)> conclude;
    std::function<bool()> is_wanted = [] { return true; };
    // Otherwise it only waits out a sanction.
    bool needs_ruling = true;
  };

  // What the supervisor must do to the workload.
  struct Sanction {
    Breaker::Effect effect;
    std::string reason;
  };

  // Whoever can put a question to a person. The answer comes through the state directory.
  struct Audience {
    std::function<void(const Json& question, std::optional<CommandNumber> command)> show;
    std::function<void(const std::string& request)> withdraw;
  };

  Oversight(const Blueprint& blueprint, Identity identity, AuditLog& audit, Network& network);
  Oversight(const Oversight&) = delete;
  Oversight& operator=(const Oversight&) = delete;

  void set_audience(Audience audience) { audience_ = std::move(audience); }
  void replace_context(Json context) { identity_.context = std::move(context); }
  // Throws when a policy requires a stronger isolation for a command with this context.
  void require_tier_for(const Json& context) const;
  // It is laid over the sandbox's own.
  void begin_command(CommandNumber command, const Json& context);
  // What it still waits for is withdrawn.
  void end_command(std::optional<CommandNumber> command);

  // Takes up any edit of the policy files. It may wait for the gateway.
  void reload();
  bool rules_on(ActionKind kind) const { return referee_.has_rules_for(kind); }
  void submit(Plea plea);
  // Each record that is written, for the breakers.
  void hear(std::string_view type, const Json& fields);

  void add_to(Waits& waits) const;
  // After each round of waiting. While it returns a sanction, carry that out and call it again.
  std::optional<Sanction> advance();
  // Nothing of the workload may run.
  bool is_frozen() const { return thaw_.has_value(); }
  bool has_tripped() const { return is_isolated_ || is_frozen(); }
  // Withdraws every request.
  void close();

 private:
  struct Held {
    Plea plea;
    Ruling ruling;
    ApprovalRequest request;
  };
  struct Trip {
    Sanction sanction;
    Json record;
    std::uint64_t timeout_ms;
    Strings notify;
    std::string notify_folder;
  };

  void watch_network();
  void hear_question(const NetworkQuestion& question);
  void add_context(Action& action, std::optional<CommandNumber> command) const;
  void rule_on(Plea plea);
  void announce(const ApprovalRequest& request, const Strings& notify, const std::string& folder,
                std::optional<CommandNumber> command);
  void count_towards_breakers(std::string_view type, const Json& fields);
  Sanction carry_out(const Trip& trip);
  std::optional<Sanction> attend_to_freeze();
  void attend_to_requests();
  void withdraw(const Held& held);

  const Blueprint& blueprint_;
  Identity identity_;
  AuditLog& audit_;
  Network& network_;
  PolicyWatch files_;
  Referee referee_;
  Audience audience_;
  std::map<CommandNumber, Json> contexts_;
  std::list<Held> held_;
  // When the last minute's withdrawn requests were withdrawn.
  std::deque<std::uint64_t> withdrawn_ms_;
  // While a sanction is due or the sandbox is frozen.
  std::deque<Plea> queued_;
  // By policy and breaker, when each event came.
  std::map<std::pair<std::string, std::string>, std::deque<std::uint64_t>> events_;
  std::deque<Trip> trips_;
  std::optional<ApprovalRequest> thaw_;
  std::optional<Trip> to_announce_;
  std::string freeze_reason_;
  std::set<std::pair<std::string, std::string>> shadows_tripped_;
  bool is_isolated_ = false;
  bool is_closed_ = false;
};

}  // namespace remand
