// `remand ls` and `remand discard`.
#include <algorithm>

#include "apply/ledger.hpp"
#include "apply/transaction.hpp"
#include "base/units.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "client/client.hpp"
#include "manifest/values.hpp"
#include "remand/subcommands.hpp"
#include "store/ending.hpp"

namespace remand {
namespace {

struct ListedSandbox {
  SandboxRecord record;
  Ending ending;
  // As `status_of` gives it.
  std::string review;

  bool is_stopped() const { return record.is_live() && ending.has_ended() && !record.imported; }
  std::string status() const {
    return !is_stopped() ? review : ending.exit.outcome == Outcome::interrupted ? "interrupted" : "stopped";
  }
  // It has changes that nobody has applied or judged, or it was cut short and may have.
  bool waits_for_review() const {
    return contains({"pending", "partly-applied", "interrupted"}, review) ||
           (review == "running" && ending.changes.value_or(0) != 0);
  }
};

Json to_json(const ListedSandbox& sandbox) {
  const auto& [record, ending, review] = sandbox;
  const bool has_ended = ending.has_ended();
  Json json = Json::object({{"id", record.id},
                            {"key", {}},
                            {"status", sandbox.status()},
                            {"review", has_ended ? Json(review) : Json()},
                            {"started", format_time(record.started_ns)},
                            {"labels", Form::encode(record.labels)},
                            {"outcome", has_ended || record.is_live() ? Form::encode(ending.exit.outcome) : Json()},
                            {"exit_code", ending.exit.exit_code},
                            {"changes", ending.changes},
                            {"digest", ending.digest.empty() ? Json() : Json(ending.digest)}});
  if (record.key) json.set_bytes("key", *record.key);
  if (sandbox.is_stopped()) json.set("reason", ending.reason);
  return json.set_bytes("owner", record.owner)
      .set_bytes("workspace", record.local_workspace())
      .set_byte_list("command", record.command);
}

// The owner's sandboxes that have all the labels, the newest first. Without `everywhere`, those of this workspace.
std::vector<ListedSandbox> list_sandboxes(const Store& store, const Arguments& arguments, bool everywhere) {
  const std::string owner = owner_from(arguments);
  const Labels labels = labels_from(arguments);
  Arguments place = arguments;
  place.operands.clear();
  std::vector<ListedSandbox> found;
  for (const auto& id : everywhere ? store.all_ids() : store.ids_near(selector_from(place))) {
    try {
      const auto folder = store.open(id);
      if (!folder) continue;
      ListedSandbox sandbox{folder->record(), folder->ending()};
      const Labels& own = sandbox.record.labels;
      if (sandbox.record.owner != owner || !std::includes(own.begin(), own.end(), labels.begin(), labels.end()))
        continue;
      sandbox.record.id = id;
      sandbox.review = status_of(*folder, sandbox.ending);
      // Only its supervisor knows, and asking pauses its commands for a moment.
      if (arguments.has("--pending") && sandbox.review == "running" && sandbox.record.is_live())
        sandbox.ending.changes = load_change_set(*folder).entries.size();
      found.push_back(std::move(sandbox));
    } catch (const Error& error) {
      say(cat("skipped ", id, ": ", error.what()));
    }
  }
  std::sort(found.begin(), found.end(),
            [](const auto& a, const auto& b) { return a.record.started_ns > b.record.started_ns; });
  return found;
}

void print_sandboxes(const std::vector<ListedSandbox>& sandboxes, bool shows_workspace) {
  const auto number = [](const auto& value) { return value ? cat(*value) : "-"; };
  std::vector<Strings> rows{{"ID", "STATUS", "REVIEW", "EXIT", "CHANGES", "STARTED", "WORKSPACE", "COMMAND"}};
  Strings waiting;
  for (const ListedSandbox& sandbox : sandboxes) {
    const auto& [record, ending, review] = sandbox;
    const bool has_run = ending.has_ended() && !sandbox.is_stopped() && ending.exit.outcome != Outcome::interrupted;
    const std::string state = has_run || !ending.has_ended() ? "" : std::string(spelling_of(ending.exit.outcome));
    rows.push_back({record.id,
                    has_run         ? "ended"
                    : state.empty() ? review
                                    : state,
                    ending.has_ended() ? review : "-", number(ending.exit.exit_code), number(ending.changes),
                    short_time(format_time(record.started_ns)), printable(record.local_workspace()),
                    short_command(record.key ? Strings{"key", *record.key} : record.command)});
    if (sandbox.waits_for_review()) waiting.push_back(record.id);
  }
  for (Strings& row : rows) {
    if (!shows_workspace) row.erase(row.end() - 2);
  }
  print(format_table(rows));
  if (!waiting.empty())
    say(cat(waiting.size(), waiting.size() == 1 ? " waits" : " wait", " for review: remand diff ", waiting[0]));
}

int run_ls(const Arguments& arguments) {
  arguments.allow_one_of({"--all", "-C"});
  const bool everywhere = arguments.has("--all");
  std::vector<ListedSandbox> sandboxes = list_sandboxes(open_store(), arguments, everywhere);
  if (arguments.has("--pending")) std::erase_if(sandboxes, [](const auto& any) { return !any.waits_for_review(); });
  if (arguments.has("--json")) {
    Json list = Json::array();
    for (const ListedSandbox& sandbox : sandboxes) list.push(to_json(sandbox));
    print_json(list);
  } else if (sandboxes.empty()) {
    say(cat(arguments.has("--pending") ? "nothing waits for review" : "no sandboxes",
            everywhere ? "" : " in this workspace; --all looks at every workspace"));
  } else {
    print_sandboxes(sandboxes, everywhere);
  }
  return 0;
}

// Nothing when it is damaged.
std::optional<SandboxRecord> record_of(const SandboxFolder& folder) try {
  return folder.record();
} catch (const Error& error) {
  if (error.code() != code::damaged) throw;
  return std::nullopt;
}

// `is_wanted` is asked again under the lock, since the sandbox may have been started or undone meanwhile.
bool discard(const Store& store, const SandboxFolder& folder, const std::function<bool()>& is_wanted) {
  const auto record = record_of(folder);
  std::optional<KeyLock> key;
  if (record && record->key) key.emplace(store, *record->key, record->owner);
  if (!is_wanted()) return false;
  if (record && !key && is_still_running(folder))
    fail(code::busy, "the task ", folder.id, " is still running; `remand stop ", folder.id, "` ends it");
  try {
    if (key || !record) Client(folder).stop({StopReason::discard});
  } catch (const Error& error) {
    // A sandbox whose files cannot be kept can still be thrown away.
    say(error.what());
  }
  lock_sandbox(folder);
  if (!is_wanted()) return false;
  require_settled(store, folder);
  store.remove(folder);
  if (key && key->id() == folder.id) key->remove();
  return true;
}

// Every name is looked up before anything is deleted, so a mistake in one costs nothing.
Strings ids_to_discard(const Store& store, const Arguments& arguments) {
  const bool is_named = !arguments.operands.empty() || arguments.has("--key") || arguments.has("--id");
  const bool is_filtered = arguments.has("--applied") || arguments.has("--label");
  if (is_named == is_filtered || (is_named && arguments.has("--all")))
    fail(code::usage,
         "name the sandboxes to discard, or choose them with --applied or --label; `remand ls` lists them");
  Strings ids;
  if (is_filtered) {
    for (const auto& sandbox : list_sandboxes(store, arguments, arguments.has("--all")))
      ids.push_back(sandbox.record.id);
  } else if (arguments.operands.empty()) {
    ids.push_back(store.find(selector_from(arguments)).id);
  }
  for (const std::string& name : arguments.operands) {
    Arguments one = arguments;
    one.operands = {name};
    add_once(ids, store.find(selector_from(one)).id);
  }
  return ids;
}

int run_discard(const Arguments& arguments) {
  const Store store = open_store();
  const Strings ids = ids_to_discard(store, arguments);
  const bool is_single = arguments.operands.size() <= 1 && !arguments.has("--applied") && !arguments.has("--label");
  Json outcomes = Json::array();
  int status = 0;
  for (const std::string& id : ids) {
    const auto folder = store.open(id);
    const auto is_wanted = [&] {
      return !arguments.has("--applied") || status_of(*folder, folder->ending()) == "applied";
    };
    try {
      if (folder && !discard(store, *folder, is_wanted)) continue;
      outcomes.push(Json::object({{"id", id}, {"outcome", "discarded"}}));
      if (!arguments.has("--json")) say(cat("discarded ", id));
    } catch (const Error& error) {
      if (is_single) throw;
      say(cat("kept ", id, ": ", error.what()));
      outcomes.push(Json::object({{"id", id}, {"outcome", "failed"}, {"error", ErrorInfo::of(error)}}));
      status = exit_failed;
    }
  }
  if (arguments.has("--json")) print_json(is_single ? outcomes.items().at(0) : outcomes);
  if (!arguments.has("--json") && outcomes.items().empty()) say("no sandbox matches, so nothing was discarded");
  return status;
}

constexpr Option label_filter{"--label", "K=V", "Only the sandboxes that were started with this label", true};

}  // namespace

CommandLine ls_line() {
  return {.options = {{"-a,--all", "", "The sandboxes of every workspace"},
                      {"--pending", "", "Only those whose changes wait for review"},
                      label_filter,
                      {"-C", "DIR", "The workspace (default: the one that holds the current directory)"},
                      json_option,
                      owner_option},
          .example = "remand ls --pending",
          .run = run_ls};
}

CommandLine discard_line() {
  return {.operands = "(ID... | --applied | --label K=V)",
          .most_operands = SIZE_MAX,
          .options = with_selection({{"--applied", "", "Each of this workspace that has ended, and is wholly applied"},
                                     label_filter,
                                     {"-a,--all", "", "With --applied or --label: of every workspace"},
                                     json_option}),
          .example = "remand discard 3f9c",
          .run = run_discard};
}

}  // namespace remand
