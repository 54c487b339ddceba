#include "apply/apply.hpp"

#include <algorithm>

#include "apply/choices.hpp"
#include "apply/git/git_branch.hpp"
#include "apply/git/git_edits.hpp"
#include "apply/git/git_index_edits.hpp"
#include "apply/ledger.hpp"
#include "apply/staging.hpp"
#include "apply/times.hpp"
#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "host/caches.hpp"
#include "store/kept_caches.hpp"

namespace remand {
namespace {

// A letter for each entry of the change set.
constexpr const char* fates_file_name = "fates";

Strings destinations_of(const ChangeSet& set) { return set.destinations.empty() ? set.roots : set.destinations; }

void plan_edits(const SealedChanges& sealed, const Rules& rules, const Wishes& wishes, std::vector<Fate> fates,
                const Choices& choices, EditList& list) {
  const ChangeSet& set = sealed.set;
  for (const auto& [entry, choice] : choices) {
    if (choice == Choice::host || choice == Choice::skip) fates[set.index_of(*entry)] = Fate::passed_over;
  }
  std::vector<bool> is_handled(set.entries.size());
  std::vector<bool> is_used(set.roots.size());
  for (const Entry& entry : set.entries) {
    const Fate fate = fates[set.index_of(entry)];
    if ((fate != Fate::taken && fate != Fate::partly_taken) || is_used[entry.root]) continue;
    is_used[entry.root] = true;
    if (list.host.root(entry.root)) continue;
    list.refuse(entry.root, "",
                cat("the folder ", printable(set.roots[entry.root]),
                    " is gone from the host, or is now reached through a symlink. If it has moved, run `remand export "
                    "-o FILE`, and then `remand import FILE` in its new place"));
    // No choice for a path settles this.
    return list.conflicts.back().path.clear();
  }
  list.edits.reserve(set.entries.size());
  for (const History& history : sealed.histories) add_git_edits(history, rules, fates, list, is_handled);
  for (const Entry& entry : set.entries) {
    const std::size_t at = set.index_of(entry);
    if (is_handled[at] || (fates[at] != Fate::taken && fates[at] != Fate::partly_taken)) continue;
    if (const auto chosen = choices.find(&entry); chosen != choices.end()) {
      add_chosen_edit(entry, chosen->second, list);
      continue;
    }
    if (fates[at] == Fate::taken) list.add_checked(entry);
    if (fates[at] == Fate::partly_taken) list.add_checked(entry, &wishes.parts.at(&entry));
  }
  list.complete();
}

// Plans again for as long as the reviewer's wishes settle further conflicts.
Choices plan_with_choices(const SealedChanges& sealed, const Rules& rules, const Wishes& wishes,
                          std::vector<Fate>& fates, EditList& list, std::vector<Conflict>& skipped) {
  Choices choices;
  do {
    list.clear();
    plan_edits(sealed, rules, wishes, fates, choices, list);
  } while (choose_ways_out(sealed, wishes, list, choices, skipped));
  for (const auto& [entry, choice] : choices) {
    Fate& fate = fates[sealed.set.index_of(*entry)];
    if (choice == Choice::skip && fate != Fate::done && fate != Fate::held) fate = Fate::passed_over;
    if (choice == Choice::host && !is_in_git_directory(entry->path))
      list.notes.push_back(cat("kept the host's ", printable(sealed.set.name_of(*entry))));
  }
  return choices;
}

// A time that was set alone goes with the changes that it was asked for with.
std::vector<Touch> wanted_touches(const ChangeSet& set, const Wishes& wishes) {
  std::vector<Touch> touches = wishes.branch || !set.destinations.empty() ? std::vector<Touch>() : set.touches;
  std::erase_if(touches, [&](const Touch& touch) {
    const auto names_it = [&](const std::string& only) { return names_path(set, only, {touch.root, {}, touch.path}); };
    return !wishes.only.empty() && std::ranges::none_of(wishes.only, names_it);
  });
  return touches;
}

TimeContext time_context_of(const SandboxFolder& folder, const SandboxRecord& record) {
  const auto written =
      folder.lease ? folder.dir.read(join_path(history_folder_name, host_written_file_name)) : std::nullopt;
  const auto written_ns = parse_number(written.value_or(""));
  return {record.started_ns, record.imported.has_value(),
          written_ns ? std::optional(static_cast<std::int64_t>(*written_ns)) : std::nullopt};
}

// What `undo` compares the host with. It must not depend on the sandbox's other files, which were
// never synced.
void write_receipt(const SandboxFolder& folder, const std::string& token, const EditList& list,
                   const std::vector<Fate>& fates) {
  const Dir applies = folder.dir.make_child(applies_folder_name);
  const Dir own = applies.make_child(token);
  ChangeSet receipt{.roots = list.host.roots()};
  PackWriter pack(own.open_file(contents_file_name, O_RDWR | O_CREAT | O_EXCL, 0600));
  receipt.entries.reserve(list.edits.size());
  for (const Edit& edit : list.edits) {
    Entry& entry = receipt.entries.emplace_back(Entry{edit.root, {}, edit.path, edit.now.state, edit.wanted});
    if (list.set.roots[edit.root] == list.set.workspace) receipt.workspace = receipt.roots[edit.root];
    // Git may refresh an index at any time, and only its content tells that from an edit.
    if (name_of(edit.path) == "index" && edit.wanted.is_file() && edit.wanted.content.size <= 256 * mebibyte)
      entry.after.content = pack.add(edit.bytes ? *edit.bytes : list.set.contents.load(edit.wanted.content));
  }
  pack.finish();
  receipt.digest = digest_of(receipt);
  write_change_list(own, receipt);
  own.write_new(fates_file_name, {reinterpret_cast<const char*>(fates.data()), fates.size()});
  for (const char* name : {contents_file_name, changes_file_name, fates_file_name}) {
    const Fd file = own.open_file(name, O_RDONLY);
    sync_file(file, name);
  }
  for (const char* name : {record_file_name, ending_file_name}) {
    const Fd file = folder.dir.open_file(name, O_RDONLY);
    sync_file(file, name);
  }
  for (const Dir* directory : {&own, &applies, &folder.dir}) directory->sync();
}

// A command that was killed before it wrote its journal leaves its receipt behind.
void remove_stray_receipts(const SandboxFolder& folder, const Ledger& ledger) {
  const Dir applies = folder.dir.child_if_present(applies_folder_name);
  const auto& standing = ledger.applies;
  for (const auto& entry : applies.list()) {
    const auto is_this = [&](const Ledger::Apply& apply) { return apply.token == entry.name; };
    if (std::none_of(standing.begin(), standing.end(), is_this)) applies.remove_tree(entry.name);
  }
}

std::optional<std::string> verdict_against(const Ledger& ledger, const ChangeSet& set) {
  const std::string& verdict = ledger.verdict;
  const std::string& judged = ledger.digest;
  if (verdict == "rejected" && judged == set.digest)
    return "the change set was rejected; `remand review --accept` reverses that";
  const auto& applies = ledger.applies;
  const bool is_spent =
      std::any_of(applies.begin(), applies.end(), [&](const Ledger::Apply& apply) { return apply.digest == judged; });
  if (verdict == "accepted" && judged != set.digest && !is_spent)
    return "the change set is not the one that was accepted; review it again";
  return std::nullopt;
}

std::vector<TakenEntry> list_taken(const ChangeSet& set, const Wishes& wishes, const std::vector<Fate>& fates) {
  std::vector<TakenEntry> taken;
  for (const Entry& entry : set.entries) {
    const Fate fate = fates[set.index_of(entry)];
    if (fate == Fate::taken) taken.push_back({&entry, nullptr});
    if (fate == Fate::partly_taken && wishes.parts.contains(&entry))
      taken.push_back({&entry, &wishes.parts.at(&entry)});
  }
  return taken;
}

Json describe_event(const ChangeSet& set, const Wishes& wishes, const ApplyReport& report) {
  constexpr std::size_t most_named = 100;
  Strings held;
  for (const LeftOut& left : std::span(report.left_out).first(std::min(most_named, report.left_out.size())))
    held.push_back(set.name_of(*left.change->entry));
  return Json::object({{"outcome", report.left_out.empty() ? "applied" : "held"},
                       {"digest", set.digest},
                       {"changes", report.applied.size()},
                       {"complete", report.remaining == 0},
                       {"merged", report.merged},
                       {"held", held},
                       {"only", wishes.only},
                       {"branch", wishes.branch},
                       {"allow_held", wishes.allowances}});
}

void advise_on_downloads(const Store& store, const SandboxFolder& folder, const ChangeSet& set, ApplyReport& report) {
  Strings applied;
  for (const Change* change : report.applied) {
    if (change->after().exists() && set.is_in_workspace(*change->entry)) applied.push_back(change->entry->path);
  }
  const SandboxRecord record = folder.record();
  const std::string kept = kept_caches_of(store.path(), record.owner, record.workspace);
  for (std::string& note : advice_on_downloads(kept, applied, !folder.ending().has_ended()))
    report.notes.push_back(std::move(note));
}

}  // namespace

std::vector<Fate> fates_so_far(const SandboxFolder& folder, const ChangeSet& set) {
  std::vector<Fate> fates(set.entries.size(), Fate::passed_over);
  const Ledger ledger = folder.ledger();
  const Ledger::Apply* last = ledger.last_apply_of(set.digest);
  if (last == nullptr) return fates;
  const std::string letters =
      folder.dir.read(cat(applies_folder_name, '/', last->token, '/', fates_file_name)).value_or("");
  if (letters.size() != fates.size())
    fail(code::damaged, "the record of an earlier apply of sandbox ", folder.id, " is damaged");
  for (std::size_t at = 0; at < fates.size(); ++at) {
    if (static_cast<Fate>(letters[at]) == Fate::taken || static_cast<Fate>(letters[at]) == Fate::done)
      fates[at] = Fate::done;
  }
  return fates;
}

std::string last_apply_token(const SandboxFolder& folder) {
  const Ledger ledger = folder.ledger();
  return ledger.applies.empty() ? "" : ledger.applies.back().token;
}

ApplyReport apply_changes(const Store& store, const SandboxFolder& folder, const SealedChanges& sealed,
                          const std::string& last_token, const Wishes& wishes, const Notify& notify) {
  const ChangeSet& set = sealed.set;
  ApplyReport report;
  if (set.entries.empty() && set.touches.empty()) return report;
  const TreeLock lock(store, destinations_of(set), notify);
  lock_sandbox(folder);
  // A live sandbox may have had newer files by then, and these would go over them.
  if (last_apply_token(folder) != last_token)
    return {.conflicts = {{"", "another apply or undo of this sandbox has come in between"}}, .was_overtaken = true};
  const Ledger ledger = folder.ledger();
  if (auto reason = verdict_against(ledger, set)) return {.conflicts = {{"", std::move(*reason)}}};
  remove_stray_receipts(folder, ledger);

  const Rules rules = load_rules();
  // A branch gives the working tree nothing, so neither kind of apply counts for the other.
  const std::vector<Fate> earlier = fates_so_far(folder, set);
  Selection selection =
      select_entries(sealed, rules, wishes, wishes.branch ? std::vector(earlier.size(), Fate::passed_over) : earlier);
  const SandboxRecord record = folder.record();
  HostTrees host(destinations_of(set));
  // Another machine's clock says nothing about the files here.
  EditList list(set, host, record.imported ? 0 : record.started_ns);
  std::vector<Conflict> skipped;
  Choices choices;
  if (wishes.branch) {
    add_branch_edits(sealed, {*wishes.branch, folder.id, wishes.allowances, folder.ending().head}, selection, list);
  } else {
    choices = plan_with_choices(sealed, rules, wishes, selection.fates, list, skipped);
  }
  const std::string token = random_hex(4);
  if (!list.conflicts.empty()) {
    record_event(folder, token, "apply",
                 Json::object({{"outcome", "conflict"}, {"digest", set.digest}, {"conflicts", list.conflicts.size()}}));
    return {.conflicts = std::move(list.conflicts)};
  }

  report = {.skipped = std::move(skipped),
            .left_out = std::move(selection.left_out),
            .merged = list.merged,
            .notes = list.notes,
            .changed_host = !list.edits.empty()};
  bool takes_any_whole = false;
  for (const Change& change : sealed.changes) {
    const Fate fate = selection.fates[set.index_of(*change.entry)];
    const bool is_dropped = choices.contains(change.entry) && choices.at(change.entry) == Choice::host;
    if (!is_dropped && (fate == Fate::taken || (fate == Fate::partly_taken && wishes.parts.contains(change.entry))))
      report.applied.push_back(&change);
    if (fate != Fate::taken && fate != Fate::done) ++report.remaining;
    takes_any_whole = takes_any_whole || fate == Fate::taken;
    for (const Flag& flag : change.flags) {
      if (fate == Fate::taken && flag.rule == git_deleted_rule && !wishes.branch) report.notes.push_back(flag.reason);
    }
  }
  const std::vector<Touch> touches = wanted_touches(set, wishes);
  const std::vector<Step> time_steps = choose_times(list, touches, time_context_of(folder, record));
  if (list.edits.empty() && !takes_any_whole && time_steps.empty()) return report;
  report.retimed = time_steps.size();

  write_receipt(folder, token, list, wishes.branch ? earlier : selection.fates);
  if (!wishes.branch)
    write_taken(folder.dir.child(join_path(applies_folder_name, token)), set, list_taken(set, wishes, selection.fates));
  Journal journal{false, token, token, host.roots(), steps_for(list), describe_event(set, wishes, report)};
  journal.steps.insert(journal.steps.end(), time_steps.begin(), time_steps.end());
  Stager stager(list, touches);
  const auto overtaken = Transaction(store, folder, std::move(journal), notify)
                             .run(list.edits.size(), std::bind_front(&Stager::stage, &stager));
  if (overtaken) return {.conflicts = {{*overtaken, "the host changed it during the apply"}}};
  if (wishes.branch) return report;
  advise_on_downloads(store, folder, set, report);
  refresh_indexes(list, touches, notify);
  return report;
}

}  // namespace remand
