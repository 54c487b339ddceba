// `remand-sh`: stands in for a shell, and runs each command in a live sandbox. It never runs a shell on the host.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "apply/transaction.hpp"
#include "base/path.hpp"
#include "base/system/child_process.hpp"
#include "base/system/own_programs.hpp"
#include "base/system/process.hpp"
#include "base/system/spawning.hpp"
#include "cli/dispatch.hpp"
#include "cli/helper.hpp"
#include "cli/manifest_options.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "cli/start_options.hpp"
#include "client/client.hpp"
#include "host/caller.hpp"
#include "mcp/shell.hpp"
#include "remand_sh/help.hpp"
#include "remand_sh/prune.hpp"

namespace remand {
namespace {

constexpr std::size_t most_listed = 10;

bool wants_apply() {
  const std::string value = lowercase(environment_value("REMAND_APPLY").value_or("0"));
  if (contains({"1", "true", "yes", "on"}, value)) return true;
  if (contains({"0", "false", "no", "off"}, value)) return false;
  fail(code::usage, "REMAND_APPLY takes 1 or 0, not \"", printable(value), '"');
}

// Options are left to the shell inside, so they mean what they always mean.
Strings command_for(Strings words) {
  const auto chosen = environment_value("REMAND_SHELL");
  if (words.empty() || words[0].starts_with('-') || words[0].starts_with('+')) {
    words.insert(words.begin(), chosen.value_or("/bin/sh"));
  } else if (words.size() == 1) {
    words.insert(words.begin(), {chosen.value_or(agent_shell()), "-c"});
  }
  return words;
}

struct Choice {
  std::string key;
  // Where `remand start` runs. It decides the workspace, unless the manifest does.
  std::string directory;
};

// The workspace of the key's sandbox, if there is one.
std::optional<std::string> workspace_of(const Store& store, const std::string& key, const std::string& owner) {
  try {
    return store.find({.id = key, .naming = SandboxSelector::Naming::key, .owner = owner}).record().workspace;
  } catch (const Error& error) {
    if (error.code() != code::not_found && error.code() != code::wrong_owner) throw;
    return std::nullopt;
  }
}

// An agent moves about in its project, and must stay in one sandbox as it does.
Choice choose_sandbox(const Store& store, const std::string& owner, const std::string& here) {
  const auto key = environment_value("REMAND_KEY");
  // An agent may choose the directory of a command, and must not choose the workspace that way.
  if (const auto named = environment_value("REMAND_WORKSPACE")) {
    const auto workspace = named->starts_with('/') ? real_path(*named + "/.") : std::nullopt;
    if (!workspace)
      fail(code::usage, "REMAND_WORKSPACE takes the absolute path of a folder, not \"", printable(*named), '"');
    return {key.value_or("sh:" + *workspace), *workspace};
  }
  if (key) {
    const auto workspace = workspace_of(store, *key, owner);
    return {*key, workspace && is_within(here, *workspace) ? *workspace : here};
  }
  for (std::string folder = here; folder != "/"; folder = std::string(parent_of(folder))) {
    if (workspace_of(store, "sh:" + folder, owner)) return {"sh:" + folder, folder};
    // A repository does not join the sandbox of a folder that happens to hold it.
    if (::access(join_path(folder, ".git/HEAD").c_str(), F_OK) == 0) break;
  }
  if (!environment_value("REMAND_MANIFEST")) return {"sh:" + here, here};
  return {"sh:" + real_path_so_far(load_manifest(manifest_request_from({}, find_caller())).workspace.path), here};
}

// The usual case, which needs no other program. The launcher settles an interrupted apply first.
std::optional<std::string> attach(const Choice& choice, const Store& store) try {
  if (!Dir::try_open(join_path(store.path(), journals_folder_name)).list(1).empty()) return std::nullopt;
  if (::chdir(choice.directory.c_str()) != 0) return std::nullopt;
  StartRequest request = start_request_from({});
  request.requester.key = choice.key;
  const auto started = attach_to_sandbox(std::move(request));
  return started ? std::optional(started->sandbox.id) : std::nullopt;
} catch (const Error&) {
  // The launcher meets it too, and explains it.
  return std::nullopt;
}

// By the launcher itself, which is the program that a host's AppArmor profile lets make namespaces.
std::string start(const Choice& choice, const Store& store) {
  const std::string launcher = program_beside("remand");
  const Fd nothing = file_in_memory();
  const Fd answer = file_in_memory();
  ChildProcess({.argv = {launcher, "start", "--json", "--quiet", "--unless-tripped", "--key=" + choice.key},
                .environment = own_environment(),
                .directory = choice.directory,
                .input = nothing,
                .output = answer,
                .errors = nothing})
      .end(-1);
  const std::string text = content_of(answer);
  if (text.empty()) fail(code::system, "remand ended without an answer");
  const Json reply = Json::parse(text, "remand's answer", code::system);
  if (const auto error = reply.as<ErrorReply>().error) {
    fail(error->code, error->message,
         error->code == code::manifest_changed
             ? cat(": in ", printable(choice.directory), ", run `remand start --update --key ",
                   printable_command({choice.key}), "`. Or set another REMAND_KEY")
             : "");
  }
  const auto started = reply.as<Started>();
  for (const auto& notice : started.outcome == StartOutcome::connected ? Strings() : started.notices)
    say("warning: " + notice);
  if (started.outcome == StartOutcome::created) prune_finished_shells(store, owner_from({}));
  return started.sandbox.id;
}

void refresh(const Client& client) {
  const Strings kept = client.ask(request::Refresh{about_caller({})}).kept;
  for (std::size_t at = 0; at < std::min(kept.size(), most_listed); ++at)
    say(cat("changed on both sides, so the command does not see the host's edit: ", printable(kept[at])));
  if (kept.size() > most_listed) say(cat("and ", kept.size() - most_listed, " more"));
}

// Held changes and conflicts stay until a person acts, and must not fail every later command meanwhile.
bool is_failure_of(const ChangeSet& own, const ApplyResult& applied) {
  if (applied.outcome != "conflict") return applied.exit_code != 0 && applied.outcome != "held";
  const auto conflicts = applied.details["conflicts"].as<std::vector<Conflict>>();
  return std::ranges::any_of(conflicts, [&](const Conflict& conflict) {
    return conflict.path.empty() || std::ranges::any_of(own.entries, [&](const Entry& entry) {
             return is_within(conflict.path, own.name_of(entry));
           });
  });
}

int run_shell(const Strings& words) {
  if (words == Strings{"--help"}) return print(shell_help), 0;
  if (words == Strings{"--version"}) return print("remand-sh " REMAND_VERSION "\n"), 0;
  const bool applies = wants_apply();
  const Store store = open_store();
  const std::string owner = owner_from({});
  const std::string here = current_directory();
  const Choice choice = choose_sandbox(store, owner, here);
  // It may have been relative to this directory.
  ::setenv("REMAND_STATE_DIR", store.path().c_str(), 1);
  const auto running = attach(choice, store);
  if (::chdir(here.c_str()) != 0) fail_errno("cannot return to ", printable(here));
  const std::string id = running ? *running : start(choice, store);
  const auto opened = store.open(id);
  if (!opened) fail(code::not_found, "sandbox ", id, " has just been discarded");
  const SandboxFolder& folder = *opened;
  const Client client(folder);
  refresh(client);

  const CommandReport report = client.run_in_foreground(
      {.spec = {command_for(words), here}, .about = about_caller({}), .wants_result = applies}, false);
  const CommandResult& result = report.result;
  for (const auto& notice : result.notices) say(notice);
  if (!applies || !may_apply_after(result.exit)) return result.exit_code();
  if (const ChangeSet waiting = load_change_set(folder); waiting.entries.empty() && waiting.touches.empty())
    return result.exit_code();
  const ApplyResult applied = apply_through_helper(id, owner, std::nullopt, true, {"--skip-conflicts"});
  return result.exit_code() != 0 || !is_failure_of(report.sealed.set, applied) ? result.exit_code() : applied.exit_code;
}

}  // namespace
}  // namespace remand

int main(int argc, char** argv) {
  using namespace remand;
  prepare_process();
  try {
    return run_shell({argv + std::min(argc, 1), argv + argc});
  } catch (const std::exception& error) {
    say(error.what());
    return exit_failed;
  }
}
