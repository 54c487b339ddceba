// What is stored of a sandbox and of its commands.
#pragma once

#include "approval/question.hpp"
#include "model/result.hpp"
#include "review/change.hpp"

namespace remand {

using Labels = std::map<std::string, std::string>;
// For the policies' rules. It is stored nowhere as it is, since it may be sensitive.
using Context = std::map<std::string, std::string>;

// What a caller adds to the audit records that it causes.
struct Attribution {
  Labels labels;
  std::optional<std::string> traceparent;

  void fields(Form& form) { form.field("labels", labels).optional("traceparent", traceparent); }
};

// Who asked for a sandbox, and for what.
struct Requester {
  std::string owner;
  Attribution about;
  // Where the caller was.
  std::string directory;
  // A task has a command, and a live sandbox a key.
  Strings command;
  std::optional<std::string> key;
  Context context;
  bool traces = false;
  // The manifest has a grant in it, which must not outlast this start.
  bool keeps_recorded_manifest = false;
  // More fields for the audit log's `start` record.
  Json notes = Json::object();
};

inline void fields(Form& form, Finding& finding) {
  form.field("entry", finding.entry).field("rule", finding.rule).field("reason", finding.reason);
}

// A file that the manifest was read from.
struct RecordedFile {
  std::string path;
  std::string sha256;

  bool operator==(const RecordedFile&) const = default;
  void fields(Form& form) { form.field("sha256", sha256).bytes("path", path); }
};

// Of a recorded manifest, the few keys that are needed without loading it.
struct ManifestOutline {
  std::string isolation;
  Strings hide;
  Strings protect;

  void fields(Form& form) { form.field("isolation", isolation).field("hide", hide).field("protect", protect); }
};

struct ImportRecord {
  // The sandbox's id where it ran.
  std::string from;
  std::int64_t time_ns = 0;
  std::string workspace;
  // For each root of the change set, its place on this machine.
  Strings destinations;

  void fields(Form& form) {
    form.field("from", from)
        .field("time_ns", time_ns)
        .bytes("workspace", workspace)
        .bytes("destinations", destinations);
  }
};

// Written at the start: who asked for what.
struct SandboxRecord {
  std::string id;
  std::int64_t started_ns = 0;
  Labels labels;
  // The effective manifest, which is itself a valid one.
  Json manifest;
  std::vector<RecordedFile> manifest_files;
  std::string workspace;
  // Where commands start. A relative path starts at the workspace.
  std::string directory;
  std::string owner;
  // A task has a command, and a live sandbox a key. A task that was reopened has both.
  Strings command;
  std::optional<std::string> key;
  std::optional<std::string> clone_of;
  // As trees/layers.hpp writes them.
  Json layers;
  std::optional<ImportRecord> imported;

  bool is_live() const { return key.has_value(); }
  ManifestOutline outline() const { return manifest.as<ManifestOutline>(); }
  // For an import, where the caller put it.
  const std::string& local_workspace() const { return imported ? imported->workspace : workspace; }

  void fields(Form& form) {
    form.field("id", id).field("started_ns", started_ns).field("labels", labels).field("manifest", manifest);
    form.field("manifest_files", manifest_files).bytes("workspace", workspace).bytes("owner", owner);
    form.optional_bytes("directory", directory);
    form.bytes("command", command).optional_bytes("key", key).optional("clone_of", clone_of);
    form.optional("layers", layers).optional("imported", imported);
  }
};

// How a sandbox ended. Until it has, the outcome is `running`, and the rest names the change set last published.
struct Ending {
  ExitStatus exit;
  // Of one that was stopped: "requested", "update", "discard", "signal", "breaker", "replaced", "failure", or a budget.
  std::optional<std::string> reason;
  std::optional<std::string> message;
  std::optional<Attribution> stopped_by;
  std::optional<std::string> owner;
  // Absent when no supervisor was there to give them.
  std::optional<Accounts> accounts;
  std::optional<Findings> findings;
  std::optional<std::int64_t> changes;
  std::string digest;
  // The commit that the workspace had checked out, which the host may have left by the time of an `apply --branch`.
  std::string head;
  // The log's head just after the `stop` record, which has all the fields above.
  std::string audit_head;

  bool has_ended() const { return exit.outcome != Outcome::running; }

  void fields(Form& form) {
    form.group(exit).optional("reason", reason).optional("message", message).group("labels", stopped_by);
    form.optional("owner", owner).group("limits", accounts).optional("findings", findings);
    form.optional("changes", changes)
        .optional("digest", digest)
        .optional("head", head)
        .optional("audit_head", audit_head);
  }
};

// What has happened to a sandbox's changes: the verdict, and each apply that still stands.
struct Ledger {
  struct Apply {
    std::string token;
    std::string digest;
    std::int64_t time_ns = 0;
    bool is_complete = false;
    // A later change set has what it brought as its base.
    bool is_in_bases = false;
    std::string branch;
    std::string commit;

    void fields(Form& form) {
      form.field("token", token).field("digest", digest).field("time_ns", time_ns).field("complete", is_complete);
      form.optional("is_in_bases", is_in_bases).optional_bytes("branch", branch).optional("commit", commit);
    }
  };

  // Empty while there is no ledger.
  std::string audit_head;
  // The tokens of the event that is being logged, and of the last one that was.
  std::optional<std::string> recording;
  std::string recorded;
  // "accepted" or "rejected", of the change set with that digest.
  std::string verdict;
  std::string digest;
  std::string note;
  std::vector<Apply> applies;

  // The newest apply, if it was of this change set.
  const Apply* last_apply_of(std::string_view wanted) const {
    return !applies.empty() && applies.back().digest == wanted && !applies.back().is_in_bases ? &applies.back()
                                                                                              : nullptr;
  }

  void fields(Form& form) {
    form.field("audit_head", audit_head).field("recording", recording).optional("recorded", recorded);
    form.optional("verdict", verdict).optional("digest", digest).optional("note", note).field("applies", applies);
  }
};

// A command, as `ps` lists it.
struct ProcessRecord {
  CommandNumber pid = 0;
  std::string started;
  bool is_background = false;
  // The command or something that it started.
  bool is_running = true;
  Labels labels;
  Strings argv;
  // The rest is there once the command itself has ended.
  std::optional<ExitStatus> exit;
  std::optional<Accounts> accounts;
  std::optional<std::string> message;
  Strings notices;

  // For a record that says that it is running, and has lost its supervisor.
  void interrupt() {
    if (!exit) message = "the sandbox's supervisor was killed, and the command with it";
    if (!exit) exit = {.outcome = Outcome::interrupted};
    is_running = false;
  }

  void fields(Form& form) {
    form.constant("version", 1).field("pid", pid).field("started", started).field("background", is_background);
    form.field("running", is_running).field("labels", labels).bytes("argv", argv);
    form.constant("outcome", {}).constant("exit_code", {}).group("outcome", exit).group("limits", accounts);
    if (exit) form.field("message", message).field("notices", notices);
  }
};

}  // namespace remand
