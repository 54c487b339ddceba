// `remand replay`: the recorded commands again, and where their changes differ.
#include <map>
#include <set>

#include "base/digest.hpp"
#include "cli/manifest_options.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "cli/start_options.hpp"
#include "remand/replay_live.hpp"
#include "remand/subcommands.hpp"
#include "review/git/git_paths.hpp"
#include "review/git/git_search.hpp"

namespace remand {
namespace {

struct Comparison {
  // By path: how the replay's change differs from the recorded one.
  std::map<std::string, std::string_view> differences;
  // Commits hold the time, so their files differ on every run.
  std::size_t git_files = 0;
};

Comparison compare(const ChangeSet& recorded, const ChangeSet& replayed) {
  std::map<std::string, std::array<const Entry*, 2>> by_name;
  std::set<std::string> git_data;
  std::map<std::string, std::array<Strings, 2>> commits;
  for (const ChangeSet* set : {&recorded, &replayed}) {
    const TreeView view(*set);
    const GitPaths paths(view);
    for (const Entry& entry : set->entries) {
      by_name[set->name_of(entry)][set == &recorded ? 0 : 1] = &entry;
      if (paths.is_data(entry)) git_data.insert(set->name_of(entry));
    }
    for (auto& [name, trees] : list_committed_trees(*set)) commits[name][set == &recorded ? 0 : 1] = std::move(trees);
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

struct Replay {
  std::string id;
  ChangeSet set;
  // How its commands ended, where that differs.
  Strings other_endings;
  Json result;
};

Replay replay_task(StartRequest request, const ExitStatus& recorded, bool as_json) {
  if (!as_json) say(cat("replaying ", printable_command(request.requester.command)));
  CommandReport report = run_task(std::move(request), {as_json});
  const CommandResult& result = report.result;
  for (const auto& notice : result.notices) say(notice);
  Replay replay{.id = result.sandbox.id, .result = as_json ? to_json(report) : Json()};
  if (recorded.exit_code != result.exit.exit_code)
    replay.other_endings.push_back(
        cat("the exit status was ", Json(recorded.exit_code).dump(), " and is now ", result.exit_code()));
  replay.set = std::move(report.sealed.set);
  return replay;
}

Replay replay_live(StartRequest request, const std::vector<RecordedCommand>& commands, bool as_json) {
  request.requester.key = "replay-" + random_hex(6);
  const std::string owner = request.requester.owner;
  const std::string id = start_sandbox(std::move(request)).sandbox.id;
  const SandboxFolder folder = open_store().find({id, SandboxSelector::Naming::id, {}, owner});
  Strings other_endings = run_again(folder, commands, as_json);
  ChangeSet set = load_change_set(folder);
  Json result = Json::object({{"version", 1}, {"id", id}, {"digest", set.digest}});
  return {id, std::move(set), std::move(other_endings), std::move(result)};
}

int run_replay(const Arguments& arguments) {
  const SandboxFolder original = open_store().find(selector_from(arguments));
  const SandboxRecord record = original.record();
  if (!record.is_live() && is_still_running(original)) fail(code::busy, "the task ", original.id, " is still running");
  const ChangeSet recorded = load_change_set(original);
  const ExitStatus exit = original.ending().exit;
  StartRequest request = start_request_from(arguments, record);
  if (const std::string& image = record.manifest["image"].text();
      image != request.manifest.image.reference && !image.empty())
    say(cat("sandbox ", original.id, " ran on the image ", printable(image),
            ", and the replay does not; --image names one"));
  if (!original.ledger().applies.empty())
    say(cat("sandbox ", original.id, " has been applied, so the replay starts from other files"));

  const bool as_json = arguments.has("--json");
  request.requester.about.labels = {{"replay_of", original.id}};
  request.requester.directory = request.manifest.workspace.path;
  // An import has no key.
  const bool is_live = record.is_live() || record.command.empty();
  if (!is_live) request.requester.command = record.command;
  Replay replay = is_live ? replay_live(std::move(request), read_recorded_commands(original, record), as_json)
                          : replay_task(std::move(request), exit, as_json);
  const Comparison comparison = compare(recorded, replay.set);
  const bool is_same = replay.other_endings.empty() && comparison.differences.empty();
  Json differences = Json::array();
  for (const auto& [path, difference] : comparison.differences) {
    differences.push(Json::object().set_bytes("path", path).set("difference", difference));
    if (!as_json) say(cat("differs: ", printable(path), " (", difference, ')'));
  }
  if (as_json) {
    print_json(replay.result.set("replay", Json::object({{"of", original.id},
                                                         {"same", is_same},
                                                         {"recorded_exit_code", exit.exit_code},
                                                         {"recorded_digest", recorded.digest},
                                                         {"other_endings", replay.other_endings},
                                                         {"differences", differences},
                                                         {"git_files", comparison.git_files}})));
    return is_same ? 0 : 1;
  }
  for (const auto& other : replay.other_endings) say(cat("differs: ", other));
  if (comparison.git_files != 0) say("git's own data holds times, so only the trees of its commits were compared");
  say(cat(is_same ? "the replay made the same changes" : "the replay differs", "  |  remand diff ", replay.id,
          "  |  remand discard ", replay.id));
  return is_same ? 0 : 1;
}

}  // namespace

CommandLine replay_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_manifest_options({{"--key", "KEY", "A live sandbox's key"},
                                            {"--id", "ID", "The sandbox's id, or a unique prefix of it"},
                                            json_option,
                                            context_option,
                                            owner_option}),
          .example = "remand replay 3f9c",
          .run = run_replay};
}

}  // namespace remand
