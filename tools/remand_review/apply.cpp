// `remand apply` and `remand undo`.
#include "apply/apply.hpp"

#include <algorithm>
#include <set>

#include "base/system/process.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "remand_review/interview.hpp"
#include "remand_review/subcommands.hpp"
#include "store/agent_mark.hpp"

namespace remand {
namespace {

constexpr int exit_conflict = 1;
constexpr int exit_held = 3;
constexpr std::size_t most_listed = 20;

// `git add FILE` leads people to type `remand apply FILE`.
SandboxFolder find_or_suggest_only(const Store& store, const SandboxSelector& selector) {
  try {
    return store.find(selector);
  } catch (const Error& error) {
    if (error.code() != code::not_found || !selector.id) throw;
    fail(code::not_found, error.what(), ". To apply only some paths, use --only PATH");
  }
}

// The workspace's newest sandbox, unless another has changes waiting too.
SandboxFolder choose_sandbox(const Store& store, const Arguments& arguments) {
  const SandboxSelector selector = selector_from(arguments);
  SandboxFolder newest = find_or_suggest_only(store, selector);
  if (selector.id) return newest;
  Strings waiting;
  const Strings near = store.ids_near(selector);
  for (const auto& id : near) {
    auto folder = store.open(id);
    // Beside an agent at work, only another leaves any doubt.
    if (folder && has_agent_at_work(newest) && !has_agent_at_work(*folder) && !arguments.has("--expect")) continue;
    const Ending ending = folder ? folder->ending() : Ending();
    const std::string_view status = folder ? status_of(*folder, ending) : "";
    const bool is_running_live = (status == "running" || status == "interrupted") && folder->record().is_live();
    if (status != "pending" && status != "accepted" && (status != "partly-applied" || id != newest.id) &&
        !is_running_live)
      continue;
    if (arguments.has("--expect") && is_expected(arguments, ending.digest)) return std::move(*folder);
    if (status == "running" && near.size() > 1 && load_change_set(*folder).entries.empty()) continue;
    waiting.push_back(id);
  }
  if (waiting.size() > 1)
    fail(code::ambiguous, waiting.size(),
         " sandboxes of this workspace have changes waiting; name one: ", join(waiting, ", "),
         ". `remand ls` describes them; for the newest, run `remand apply ", waiting[0], '`');
  if (!waiting.empty() && waiting[0] != newest.id)
    say(cat("an older sandbox has changes waiting: remand diff ", waiting[0]));
  return newest;
}

void list_some(const Strings& lines) {
  for (const auto& line : std::span(lines).first(std::min(lines.size(), most_listed))) say(line);
  if (lines.size() > most_listed) say(cat("and ", lines.size() - most_listed, " more; --json lists them all"));
}

void say_conflicts(const std::vector<Conflict>& conflicts) {
  Strings lines;
  for (const auto& [path, reason] : conflicts)
    lines.push_back(path.empty() ? reason : cat("conflict: ", printable(path), ": ", reason));
  list_some(lines);
}

std::vector<Flag> reasons_for(const LeftOut& left) {
  if (!left.reason.empty()) return {{"blocked", left.reason, true}};
  std::vector<Flag> holds = left.change->flags;
  std::erase_if(holds, [](const Flag& flag) { return !flag.holds; });
  return holds;
}

int status_of(const ApplyReport& report) {
  return !report.conflicts.empty() || !report.skipped.empty() ? exit_conflict : report.left_out.empty() ? 0 : exit_held;
}

Json describe(const std::string& id, const ChangeSet& set, const ApplyReport& report) {
  Json held = Json::array();
  for (const LeftOut& left : report.left_out) {
    Json flags = Json::array();
    for (const Flag& flag : reasons_for(left)) flags.push(to_json(flag));
    held.push(Json::object().set_bytes("path", set.name_of(*left.change->entry)).set("flags", std::move(flags)));
  }
  Strings applied;
  for (const Change* change : report.applied) applied.push_back(set.name_of(*change->entry));
  Json json = Json::object({{"version", 1},
                            {"id", id},
                            {"digest", set.digest},
                            {"outcome", status_of(report) == exit_conflict ? "conflict"
                                        : report.left_out.empty()          ? "applied"
                                                                           : "held"},
                            {"exit_code", status_of(report)},
                            {"held", held},
                            {"conflicts", report.conflicts.empty() ? report.skipped : report.conflicts},
                            {"remaining", report.conflicts.empty() ? Json(report.remaining) : Json()},
                            {"notes", report.notes}});
  json.set_byte_list("applied", applied).set_byte_list("merged", report.merged);
  return json;
}

// A masked file has stand-ins in the sandbox, so only the host's version can be kept.
bool are_all_masked(const ChangeSet& set, const std::vector<Conflict>& conflicts) {
  std::set<std::string> masked;
  for (const Entry& entry : set.entries) {
    if (entry.marks.masked) masked.insert(set.name_of(entry));
  }
  return std::ranges::all_of(conflicts, [&](const Conflict& conflict) { return masked.contains(conflict.path); });
}

// Most likely a path that was typed from a subfolder.
void say_idle_allowances(const SealedChanges& sealed, const Strings& allowances) {
  for (const std::string& allowance : allowances) {
    const auto is_named = [&](const Change& change) {
      return names_path(sealed.set, allowance, *change.entry) ||
             std::ranges::any_of(change.flags, [&](const Flag& flag) {
               return flag.rule == allowance ||
                      (!flag.subject.empty() &&
                       names_path(sealed.set, allowance, {.root = flag.subject_root, .path = flag.subject}));
             });
    };
    if (std::ranges::none_of(sealed.changes, is_named))
      say(cat("--allow-held \"", printable(allowance),
              "\" names no change and no hold; paths start at the workspace's top"));
  }
}

void tell(const std::string& id, const ChangeSet& set, const Wishes& wishes, const ApplyReport& report, bool is_quiet) {
  const auto& conflicts = report.conflicts.empty() ? report.skipped : report.conflicts;
  say_conflicts(conflicts);
  const bool has_ways_out = !conflicts.empty() && !conflicts[0].path.empty() && !wishes.branch;
  if (!report.conflicts.empty())
    say(has_ways_out ? "nothing was changed; --skip-conflicts applies the other changes" : "nothing was changed");
  const auto is_gits = [](const Conflict& conflict) { return is_in_git_directory(conflict.path); };
  if (has_ways_out && std::ranges::any_of(conflicts, is_gits))
    say(cat("for git's own files: remand apply ", id,
            " --branch NAME lands the sandbox's commits beside yours, and --keep-host .git drops them"));
  if (has_ways_out && !std::ranges::all_of(conflicts, is_gits))
    say(cat("to settle a conflict: remand apply ", id, " --keep-host PATH",
            are_all_masked(set, conflicts) ? "" : ", --keep-sandbox PATH or --markers PATH"));
  if (!report.conflicts.empty()) return;
  for (const auto& path : report.merged) say(cat("merged ", printable(path), " with the host's newer edit"));
  list_some(report.notes);
  if (!is_quiet && wishes.branch) {
    if (report.changed_host) say(cat("no file of the working tree was touched  |  remand undo ", id));
  } else if (!is_quiet) {
    say(report.changed_host
            ? cat("applied: ", report.applied.empty() ? "some of git's settings" : tally(report.applied),
                  "  |  remand undo ", id)
        : report.retimed != 0 ? cat("applied: the times of ", counted(report.retimed, "file"), "  |  remand undo ", id)
        : report.applied.empty() ? "nothing to apply"
                                 : "the host has these changes already");
  }
  Strings lines;
  Strings rules;
  for (const LeftOut& left : report.left_out) {
    for (const Flag& flag : reasons_for(left)) {
      // It stands for many, whose names say nothing.
      const bool is_rest_of_git = !left.reason.empty() && left.change->is_git_data;
      lines.push_back(
          cat("held: ", is_rest_of_git ? "" : cat(title_of(set, *left.change), " [", printable(flag.rule), "] "),
              flag.reason));
      if (left.reason.empty() && is_allowed(set, *left.change, {"/"}) && !contains(rules, flag.rule))
        rules.push_back(flag.rule);
    }
  }
  list_some(lines);
  if (!rules.empty())
    say(cat("after reading them: remand apply ", id,
            wishes.branch ? " --branch " + printable_command({*wishes.branch}) : "",
            " --allow-held PATH, or a rule: ", printable(join(rules, ", "))));
  if (report.left_out.empty() && report.remaining != 0 && !is_quiet)
    say(cat(counted(report.remaining, "change"), " not applied yet"));
}

// Nothing when it must be tried again, with the changes as they are now.
std::optional<int> try_apply(const Store& store, const SandboxFolder& folder, const Arguments& arguments) {
  const bool is_interactive = arguments.has("--interactive");
  const std::string last_token = last_apply_token(folder);
  const SealedChanges sealed = load_changes(folder, is_interactive ? Scrutiny::full : Scrutiny::holds_only);
  Wishes wishes{arguments.values("--only"), arguments.values("--allow-held")};
  wishes.branch = arguments.value("--branch");
  wishes.keep_host = arguments.values("--keep-host");
  wishes.keep_sandbox = arguments.values("--keep-sandbox");
  wishes.markers = arguments.values("--markers");
  wishes.skips_conflicts = arguments.has("--skip-conflicts");
  ApplyReport report;
  if (is_expected(arguments, sealed.set.digest)) {
    check_wishes(sealed, wishes);
    const DiffStyle style{wants_colour(arguments, standard_error)};
    const bool goes_on = !is_interactive || interview(sealed, fates_so_far(folder, sealed.set), style, wishes);
    if (goes_on) report = apply_changes(store, folder, sealed, last_token, wishes, say);
    if (report.was_overtaken && !is_interactive) return std::nullopt;
  } else {
    report.conflicts.push_back({"", cat("the change set is ", sealed.set.digest,
                                        ", not the one that --expect names; read it again with `remand diff`")});
  }
  if (arguments.has("--json")) print_json(describe(folder.id, sealed.set, report));
  tell(folder.id, sealed.set, wishes, report, arguments.has("--quiet"));
  if (!report.left_out.empty()) say_idle_allowances(sealed, wishes.allowances);
  return status_of(report);
}

int run_apply(const Arguments& arguments) {
  arguments.allow_one_of({"--branch", "--interactive"});
  raise_descriptor_limit();
  const Store store = open_store();
  const SandboxFolder folder = choose_sandbox(store, arguments);
  for (;; folder.unlock()) {
    if (const auto status = try_apply(store, folder, arguments)) return *status;
  }
}

SandboxFolder last_applied(const Store& store, const SandboxSelector& selector) {
  SandboxFolder latest = store.find(selector);
  std::int64_t latest_ns = 0;
  for (const auto& id : selector.id ? Strings{} : store.ids_near(selector)) {
    auto folder = store.open(id);
    const auto applies = (folder ? folder->ledger() : Ledger()).applies;
    if (applies.empty() || applies.back().time_ns <= latest_ns) continue;
    latest_ns = applies.back().time_ns;
    latest = std::move(*folder);
  }
  return latest;
}

int run_undo(const Arguments& arguments) {
  raise_descriptor_limit();
  const Store store = open_store();
  const SandboxFolder folder = last_applied(store, selector_from(arguments));
  const UndoReport report = undo_last_apply(store, folder, say);
  if (arguments.has("--json")) {
    print_json(Json::object({{"version", 1},
                             {"id", folder.id},
                             {"outcome", report.conflicts.empty() ? "undone" : "conflict"},
                             {"restored", report.restored},
                             {"conflicts", report.conflicts},
                             {"notes", report.notes}}));
  }
  say_conflicts(report.conflicts);
  if (!report.conflicts.empty())
    return say("nothing was changed, because undoing would destroy these later edits. Save them elsewhere, put the "
               "files back as the apply left them, and undo again"),
           exit_conflict;
  for (const auto& note : report.notes) say(note);
  say(cat("undid the last apply of ", folder.id, ": ", counted(report.restored, "path"), " restored"));
  if (report.applies_left != 0) say(cat("an earlier apply of it still stands: remand undo ", folder.id));
  return 0;
}

}  // namespace

CommandLine apply_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_selection(
              {{"--only", "PATH", "Apply only this path, folder or glob", true},
               {"-i,--interactive", "", "Ask about each file, or each hunk"},
               {"--allow-held", "PATH|RULE", "Apply these held changes too", true},
               {"--keep-host", "PATH", "Settle a conflict there by leaving the host's version", true},
               {"--keep-sandbox", "PATH", "Settle a conflict there by taking the sandbox's version", true},
               {"--markers", "PATH", "Settle a conflict there by writing both versions, with conflict markers", true},
               {"--skip-conflicts", "", "Apply the other changes, and leave those that conflict for later"},
               {"--branch", "NAME", "Make a new branch of the commits and the other changes, and touch no file"},
               expect_option,
               {"-q,--quiet", "", "Say only what was not applied as it stands"},
               json_option,
               colour_option}),
          .example = "remand apply --only src --only '*.md'",
          .run = run_apply};
}

CommandLine undo_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_selection({json_option}),
          .example = "remand undo",
          .run = run_undo};
}

}  // namespace remand
