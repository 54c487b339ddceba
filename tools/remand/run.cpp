// `remand run`: start, exec and stop in one process.
#include <fcntl.h>

#include <algorithm>

#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "host/caller.hpp"
#include "manifest/trust.hpp"
#include "remand/manifest_options.hpp"
#include "remand/subcommands.hpp"
#include "sandbox/task.hpp"

namespace remand {
namespace {

Strings command_from(const Arguments& arguments) {
  const auto script = arguments.value("-c");
  if (script.has_value() == !arguments.operands.empty())
    fail(code::usage, "give one command: `remand run -- CMD ARG...` or `remand run -c 'STRING'`");
  return script ? Strings{"/bin/sh", "-c", *script} : arguments.operands;
}

Json labels_from(const Arguments& arguments) {
  Json labels = Json::object();
  for (const auto& label : arguments.values("--label")) {
    const auto equals = label.find('=');
    if (equals == 0 || equals == std::string::npos || !is_utf8(label))
      fail(code::usage, "--label takes K=V, not \"", printable(label), '"');
    labels.set(label.substr(0, equals), label.substr(equals + 1));
  }
  return labels;
}

void summarise(const std::string& id, const SealedChanges& sealed) {
  constexpr std::size_t most_listed = 5;
  if (sealed.changes.empty()) return say("no changes");
  say(cat("held for review: ", tally(sealed.changes)));
  std::vector<const Change*> listed;
  for (const auto& change : sealed.changes) {
    if (!change.is_git_data || change.is_held()) listed.push_back(&change);
  }
  std::stable_partition(listed.begin(), listed.end(), [](const Change* change) { return change->is_held(); });
  for (std::size_t at = 0; at < std::min(listed.size(), most_listed); ++at) {
    say(cat("  ", listed[at]->kind_name(), ' ', title_of(sealed.set, *listed[at]),
            listed[at]->is_held() ? " (held)" : ""));
  }
  if (listed.size() > most_listed) say(cat("  and ", listed.size() - most_listed, " more"));
  say(cat("next: remand diff ", id, "  |  remand audit ", id, "  |  remand discard ", id));
}

class Task {
 public:
  explicit Task(const Arguments& arguments)
      : arguments_(arguments),
        wants_json_(arguments.has("--json")),
        is_quiet_(arguments.has("--quiet") || wants_json_) {
    // Opened now: later the workload could have put a symlink there, through a write-through mount.
    if (const auto path = arguments.value("--result")) {
      result_file_ = Fd(::open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666));
      if (!result_file_) fail_errno("cannot write the result to ", printable(*path));
    }
  }

  int run() {
    try {
      return run_in_sandbox();
    } catch (const Error& error) {
      say(error.what());
      if (id_) say(cat("what the command wrote is kept: remand diff ", *id_));
      deliver(describe_failure(error).set("id", id_));
      return exit_failed;
    }
  }

 private:
  int run_in_sandbox() {
    const Caller caller = find_caller();
    const Store store(find_state_directory(caller));
    const ManifestRequest request = manifest_request_from(arguments_, caller);
    const Requester requester{owner_from(arguments_), labels_from(arguments_), request.current_directory,
                              command_from(arguments_)};
    Manifest manifest = load_manifest(request);
    require_trust(manifest, store.path(), request.current_directory, arguments_.values("--manifest-digest"));

    Sandbox sandbox(store, make_blueprint(std::move(manifest), caller, store), requester);
    id_ = sandbox.folder().id;
    warn(sandbox, Warning::Shown::always);
    const TaskReport report = run_task(sandbox, requester.command, wants_json_);

    for (const auto& notice : report.notices) say(notice);
    if (report.outcome.exit_code() != 0) warn(sandbox, Warning::Shown::on_failure);
    if (!is_quiet_) summarise(*id_, report.sealed);
    if (wants_json_ || result_file_) deliver(describe_task(report, wants_json_));
    return report.outcome.exit_code();
  }

  void warn(const Sandbox& sandbox, Warning::Shown when) const {
    for (const auto& warning : sandbox.blueprint().plan.warnings) {
      if (warning.shown == when && !arguments_.has("--quiet")) say(cat("warning: ", warning.text));
    }
  }

  void deliver(const Json& result) const {
    const std::string text = result.dump() += '\n';
    if (result_file_) write_all(result_file_, text, "the result file");
    if (wants_json_) print(text);
  }

  const Arguments& arguments_;
  bool wants_json_;
  bool is_quiet_;
  Fd result_file_;
  std::optional<std::string> id_;
};

}  // namespace

CommandLine run_line() {
  return {.operands = "(-- CMD [ARG...] | -c STRING)",
          .most_operands = SIZE_MAX,
          .takes_command = true,
          .options = with_manifest_options({{"-c", "STRING", "Run this with /bin/sh"},
                                            {"--json", "", "Print the result, with the command's output in it"},
                                            {"--result", "FILE", "Write the result to this file"},
                                            {"-q,--quiet", "", "Print no summary and no warning"},
                                            {"--label", "K=V", "Note this in the audit log", true},
                                            owner_option}),
          .unsupported = {"--apply", "--allow-host", "--secret", "--context", "--trace", "--signing-key"},
          .example = "remand run --timeout 10m -c 'make && git commit -am build'",
          .run = [](const Arguments& arguments) { return Task(arguments).run(); }};
}

}  // namespace remand
