// The one driver of a sandbox. It answers callers until there is a reason to stop: for a task, the end of its command.
#pragma once

#include "supervisor/commands.hpp"
#include "supervisor/grants.hpp"

namespace remand {

class Supervisor {
 public:
  // Returns with the sandbox standing. A live sandbox brings its folder, and its socket then listens.
  Supervisor(const Store& store, Blueprint blueprint, const Requester& requester,
             std::optional<SandboxFolder> folder = {});

  const Sandbox& sandbox() const { return sandbox_; }
  Started describe() const;

  // Returns once a live sandbox has stopped. Its layers may then be in the trash.
  void serve();
  // The same for a task, whose command gets this process's streams and signals. `on_halt` is called when the workload
  // is gone, before its changes are sealed. `leaves_trash` is as for `Sandbox::finish`.
  CommandReport run(const CommandSpec& spec, bool capture, const std::function<void()>& on_halt, bool leaves_trash);
  // After `run` has thrown: the sandbox may hold something worth keeping.
  bool may_have_run() const { return may_have_run_; }

 private:
  // A handler either returns its request's reply, or takes the connection and replies when the time has come.
  void dispatch(const Request& request, const ClientConnection& client);
  void handle(const request::Exec& request, const ClientConnection& client);
  void handle(const request::Signal& request, const ClientConnection& client);
  void handle(const request::ReportOutputOverrun& request, const ClientConnection& client);
  void handle(const request::ReportComplaints& request, const ClientConnection& client);
  void handle(const request::KeepOutput& request, const ClientConnection& client);
  void handle(const request::Kill& request, const ClientConnection& client);
  void handle(const request::OpenInput& request, const ClientConnection& client);
  void handle(const request::OpenRoot& request, const ClientConnection& client);
  void handle(const request::Lease& request, const ClientConnection& client);
  void handle(const request::Stop& request, const ClientConnection& client);
  void handle(const request::Follow& request, const ClientConnection& client);
  Suspension handle(const request::Suspend& request);
  Measurement handle(const request::Measure& request);
  Explanation handle(const request::Explain& request);
  ProcessList handle(const request::ListProcesses& request);
  Done handle(const request::Grant& request);
  SandboxState handle(const request::DescribeState& request);
  Checkpointed handle(const request::Checkpoint& request);
  Rewound handle(const request::Rewind& request);
  Refreshed handle(const request::Refresh& request);
  Done handle(const request::CatchUp& request);
  Done handle(const request::Publish& request);
  Started handle(const request::Attach& request);

  void listen();
  void listen_if_due(Waits& waits);
  void poll_once(Waits waits);
  void note_breakers();
  void check_lifetime(Waits& waits);
  void check_folder(Waits& waits);
  void require_present_folders();
  void stop_for(std::string reason, std::optional<std::string> message = {});
  void stop_commands(const std::string& why);
  JailUsage halt();
  void hang_up(const Json& answer_to_stop);

  std::int64_t mounted_ns_;
  Sandbox sandbox_;
  Workload workload_;
  Files files_;
  Commands commands_;
  Grants grants_;
  ControlSocket control_;
  Context context_;
  // A task's signals go to its command.
  Fd signals_;
  ClientConnection stopper_;
  std::uint64_t started_ms_;
  std::uint64_t used_ms_;
  std::uint64_t listen_at_ms_;
  std::uint64_t cpu_at_use_ms_ = 0;
  std::uint64_t folder_checked_ms_ = 0;
  // It has ended once there is a reason to stop.
  Ending ending_;
  bool has_tripped_ = false;
  bool may_have_run_ = false;
};

}  // namespace remand
