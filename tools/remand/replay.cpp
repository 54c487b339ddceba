// `remand replay`: the recorded command again, and where its changes differ.
#include <map>

#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "host/caller.hpp"
#include "manifest/trust.hpp"
#include "remand/manifest_options.hpp"
#include "remand/subcommands.hpp"
#include "review/new_objects.hpp"
#include "sandbox/task.hpp"

namespace remand {
namespace {

struct Comparison {
  // By path: how the replay's change differs from the recorded one.
  std::map<std::string, std::string_view> differences;
  // Commits hold the time, so their files differ on every run.
  std::size_t git_files = 0;
};

// What was committed, without when: the trees of the new commits, by git directory.
std::map<std::string, std::multiset<std::string>> committed_trees(const TreeView& view, const GitPaths& paths) {
  std::map<std::string, std::multiset<std::string>> trees;
  for (const Repository& repository : list_repositories(view, paths)) {
    read_new_objects(view, repository, [&](const std::string&, const git::Object& object) {
      if (object.type == "commit")
        trees[view.set().name_of(repository.root, repository.directory)].insert(git::parse_commit(object.data).tree);
    });
  }
  return trees;
}

Comparison compare(const ChangeSet& recorded, const ChangeSet& replayed) {
  std::map<std::string, std::array<const Entry*, 2>> by_name;
  std::set<std::string> git_data;
  std::map<std::string, std::array<std::multiset<std::string>, 2>> commits;
  for (const ChangeSet* set : {&recorded, &replayed}) {
    const TreeView view(*set);
    const GitPaths paths(view);
    for (const Entry& entry : set->entries) {
      by_name[set->name_of(entry)][set == &recorded ? 0 : 1] = &entry;
      if (paths.is_data(entry)) git_data.insert(set->name_of(entry));
    }
    for (auto& [name, trees] : committed_trees(view, paths)) commits[name][set == &recorded ? 0 : 1] = std::move(trees);
  }
  Comparison comparison;
  for (const auto& [name, entries] : by_name) {
    const auto [first, second] = entries;
    const std::string_view difference = second == nullptr                               ? "only-recorded"
                                        : first == nullptr                              ? "only-replayed"
                                        : first->after.mode != second->after.mode       ? "mode"
                                        : first->after.content != second->after.content ? "content"
                                        : first->before != second->before               ? "base"
                                                                                        : "";
    if (difference.empty()) continue;
    if (git_data.contains(name)) {
      ++comparison.git_files;
    } else {
      comparison.differences[name] = difference;
    }
  }
  for (const auto& [name, trees] : commits) {
    if (trees[0] != trees[1]) comparison.differences[name] = "commits";
  }
  return comparison;
}

Manifest manifest_for(const Json& record, const Arguments& arguments, const Caller& caller, const Store& store) {
  ManifestRequest request = manifest_request_from(arguments, caller);
  const bool is_recorded = !arguments.has("--manifest");
  if (is_recorded && record.find("imported") != nullptr)
    fail(code::untrusted_manifest,
         "an imported manifest grants nothing, so replaying needs -m; `remand audit --json` shows the recorded one");
  if (is_recorded) {
    request.reference.reset();
    request.overrides.insert(request.overrides.begin(), {"the recorded manifest", record["manifest"]});
  }
  if (!request.workspace) request.workspace = workspace_in(record);
  Manifest manifest = load_manifest(request);
  require_trust(manifest, store.path(), request.current_directory, arguments.values("--manifest-digest"));
  // So that changes to them are held, as they were.
  for (const Json& file : is_recorded ? record["manifest_files"].items() : std::vector<Json>{})
    manifest.files.push_back({file.bytes("path"), file.bytes("path"), file["sha256"].text()});
  return manifest;
}

int run_replay(const Arguments& arguments) {
  const Caller caller = find_caller();
  const Store store = open_store();
  const SandboxFolder original = store.find(selector_from(arguments));
  const Json record = original.read(record_file_name);
  const ChangeSet recorded = load_change_set(original);
  const Json ending = original.read(ending_file_name);
  const Strings command = record.byte_list("command");
  if (command.empty()) fail(code::unsupported, "sandbox ", original.id, " has no one command to run again");
  Manifest manifest = manifest_for(record, arguments, caller, store);
  if (!original.read(ledger_file_name)["applies"].items().empty())
    say(cat("sandbox ", original.id, " has been applied, so the replay starts from other files"));

  const bool as_json = arguments.has("--json");
  const Requester requester{owner_from(arguments), Json::object({{"replay_of", original.id}}), manifest.workspace.path,
                            command};
  if (!as_json) say(cat("replaying ", printable_command(command)));
  Sandbox sandbox(store, make_blueprint(std::move(manifest), caller, store), requester);
  const TaskReport report = run_task(sandbox, command, as_json);
  for (const auto& notice : report.notices) say(notice);

  const Comparison comparison = compare(recorded, report.sealed.set);
  const bool ends_alike = ending["exit_code"].dump() == cat(report.outcome.exit_code());
  const bool is_same = ends_alike && comparison.differences.empty();
  Json differences = Json::array();
  for (const auto& [path, difference] : comparison.differences) {
    differences.push(Json::object().set_bytes("path", path).set("difference", difference));
    if (!as_json) say(cat("differs: ", printable(path), " (", difference, ')'));
  }
  if (as_json) {
    print_json(describe_task(report, true)
                   .set("replay", Json::object({{"of", original.id},
                                                {"same", is_same},
                                                {"recorded_exit_code", ending["exit_code"]},
                                                {"recorded_digest", recorded.digest},
                                                {"differences", differences},
                                                {"git_files", comparison.git_files}})));
    return is_same ? 0 : 1;
  }
  if (!ends_alike)
    say(cat("differs: the exit status was ", ending["exit_code"].dump(), " and is now ", report.outcome.exit_code()));
  if (comparison.git_files != 0) say("git's own data holds times, so only the trees of its commits were compared");
  say(cat(is_same ? "the replay made the same changes" : "the replay differs", "  |  remand diff ", sandbox.folder().id,
          "  |  remand discard ", sandbox.folder().id));
  return is_same ? 0 : 1;
}

}  // namespace

CommandLine replay_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_manifest_options(
              {{"--id", "ID", "The sandbox's id, or a unique prefix of it"}, json_option, owner_option}),
          .unsupported = {"--key"},
          .example = "remand replay 3f9c",
          .run = run_replay};
}

}  // namespace remand
