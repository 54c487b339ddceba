// The one way to start a sandbox, and to ask one. Every front end parses its input, calls this, and prints.
#pragma once

#include <functional>

#include "blueprint/blueprint.hpp"
#include "store/ending.hpp"
#include "streams/followers.hpp"

namespace remand {

struct StartRequest {
  Caller caller;
  Store store;
  Requester requester;
  // Its tier is raised if one of its policies demands that.
  Manifest manifest;
  // What to do when the sandbox exists, and has another manifest.
  enum class Mismatch : std::uint8_t { refuse, adopt, ignore };
  Mismatch on_mismatch = Mismatch::refuse;
  // For a clone: make its files, and leave it for a later start.
  bool stays_stopped = false;
  // Refuse to resume it where that would undo a breaker.
  bool respects_breakers = false;
};

// These return once the supervisor listens, in a process of its own. This process must have one thread.
// Connects to the sandbox with the requester's key, recovers it, or creates it.
Started start_sandbox(StartRequest request);
// Only the first of those. Nothing unless that sandbox is running, with this manifest.
std::optional<Started> attach_to_sandbox(StartRequest request);
// As `start_sandbox`, for a sandbox that exists. A task that has ended becomes a live sandbox with its changes, and
// with the requester's key or else its id as the key.
Started reopen_sandbox(StartRequest request, SandboxFolder folder);
// Without a checkpoint, it gets the files as they are now.
Started clone_sandbox(StartRequest request, const SandboxFolder& source, const std::optional<std::string>& checkpoint);

struct TaskOptions {
  // Keep the output for the result, and pass none of it on.
  bool captures = false;
  // The sandbox stands, and the command has yet to start.
  std::function<void(const Blueprint&)> on_start;
  // The workload is gone, and its changes have yet to be sealed.
  std::function<void()> on_halt;
  // For the command alone, so no record has their values.
  Strings environment;
  // Somebody waits for this one task. Its jail is built on a guess where there is one, and its layers are left in the
  // store's trash, which the caller empties.
  bool is_awaited = false;
};

// remand has failed after a task's command may have run. The sandbox keeps what it wrote.
struct TaskError : Error {
  TaskError(const Error& cause, std::string sandbox) : Error(cause), id(std::move(sandbox)) {}
  std::string id;
};

// Runs the requester's command with this process as the supervisor, and so with its streams and signals.
CommandReport run_task(StartRequest request, const TaskOptions& options);

// For a manifest that comes from a sandbox's record. Asks for trust in the files that have changed since, and adds
// those that it was read from, so that changes to them are held as they were.
void adopt_recorded_files(Manifest& manifest, const SandboxRecord& record, const Store& store,
                          const Strings& pinned_digests = {});

// A file operation itself has failed. The code is the name of an errno.
struct FileError : Error {
  using Error::Error;
};

// Gets output as it comes. By returning false, it ends the command.
using OutputSink = std::function<bool(std::string_view)>;

struct FileOperation {
  // "read", "write", "ls", "stat", "mkdir", "rm", "mv", "cp", "watch" or "connect", and the letters of its options.
  std::string name;
  std::string letters;
  Strings paths;
  Attribution about;
  // Writes the operation's input to that pipe.
  std::function<void(FdView)> feed;
  OutputSink sink;
};

class Client {
 public:
  // `heartbeat` is called ten times a second while a call waits. It may throw to give up, which ends a foreground
  // command.
  explicit Client(const SandboxFolder& folder, std::function<void()> heartbeat = {})
      : folder_(folder), heartbeat_(std::move(heartbeat)) {}

  // Throws `stopped` when no supervisor listens, and else whatever the supervisor refuses the request with.
  template <class Kind>
  typename Kind::Reply ask(const Kind& request) const {
    return connect().call(request);
  }

  // With this process's streams, terminal and signals. The output never passes through the supervisor. The report has
  // only the exit status and the notices, unless the request wants the result.
  CommandReport run_in_foreground(request::Exec request, bool capture) const;
  // The same without input, and with both outputs in their order. It touches nothing that other threads share.
  CommandReport run_into(const request::Exec& request, const OutputSink& sink) const;
  // Starts it in the background, and gives `output` all that it writes.
  CommandStarted start_followed(request::Exec request, FollowedOutput& output) const;
  FollowStarted follow(CommandNumber pid, FollowedOutput& output) const;
  // For an operation that runs until its caller leaves. Its input and output are the socket's other end, and it is
  // killed with the channel.
  struct Conversation {
    Fd socket;
    Channel channel;
  };
  Conversation converse(const FileOperation& operation) const;
  // Throws the operation's `FileError`.
  void operate(const FileOperation& operation) const;
  // It is on disk when this returns.
  Checkpointed checkpoint(const request::Checkpoint& request) const;
  // The pipe to a background command's input.
  Fd open_input(const request::OpenInput& request) const;

  // These three work on a stopped sandbox too.
  std::vector<ProcessRecord> processes() const;
  // Of a background command, or of one that left processes running.
  ProcessRecord process(CommandNumber pid) const;
  // Reads that record until it is the one that is awaited, or the time is up.
  ProcessRecord await_process(CommandNumber pid, std::uint64_t timeout_ms,
                              const std::function<bool(const ProcessRecord&)>& is_awaited) const;

  // Holds the grant to the caller's ceiling, and its `file` to the caller's trust. True when it took a restart, for
  // which this process must have one thread.
  bool grant(const Caller& caller, const Store& store, request::Grant request,
             const std::optional<ManifestFile>& file = {}) const;
  // Returns once the files are kept and nothing runs. False when it was not running, and the lock is then taken.
  bool stop(const request::Stop& request) const;
  // Waits until the history on disk has all that the sandbox has written.
  void catch_up_history() const;

  // Nothing when the sandbox is not running, and the lock is then taken.
  template <class Kind>
  std::optional<typename Kind::Reply> ask_or_lock(const Kind& request) const {
    while (Channel channel = connect_or_lock()) {
      try {
        return channel.call(request);
      } catch (const Error& error) {
        if (!is_end_of_supervisor(error)) throw;
      }
    }
    return std::nullopt;
  }

 private:
  Channel connect() const;
  Channel connect_or_lock() const;

  const SandboxFolder& folder_;
  std::function<void()> heartbeat_;
};

// Copies standard input to its end. False when the reader has gone.
bool pass_input_to(FdView pipe);

}  // namespace remand
