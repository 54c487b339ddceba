#include "store/ending.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/system/process.hpp"
#include "review/git/git_review.hpp"
#include "store/live_state.hpp"
#include "store/secrets_mark.hpp"
#include "trees/layers.hpp"
#include "trees/seal.hpp"

namespace remand {
namespace {

SealedChanges with_changes(ChangeSet set, const SandboxRecord& record, const Findings& findings, Rules rules,
                           Scrutiny scrutiny, bool is_step = false) {
  SealedChanges sealed{.set = std::move(set)};
  for (const Finding& finding : findings) {
    if (finding.entry >= sealed.set.entries.size()) fail(code::damaged, "a finding names no change");
  }
  add_repository_roots(sealed.set, record.local_workspace());
  Circumstances circumstances{record.outline().protect, {}, findings, is_step};
  for (const RecordedFile& file : record.manifest_files) circumstances.manifest_files.push_back(file.path);
  Assessment found = assess(sealed.set, std::move(rules), circumstances, scrutiny);
  sealed.changes = std::move(found.changes);
  sealed.histories = std::move(found.histories);
  return sealed;
}

// A mistake in the user's rules must not cost them the result of a command that has already run.
Rules load_rules_or_hold_everything() {
  try {
    return load_rules();
  } catch (const Error& error) {
    Rules rules;
    rules.rules.push_back({.id = std::string(invalid_rules_rule), .reason = error.what(), .holds = true});
    return rules;
  }
}

// False when there is no supervisor, or it is just stopping.
template <class Kind>
bool ask_supervisor(const SandboxFolder& folder, Channel& channel, const Kind& request) try {
  channel = connect_to_supervisor(folder.dir);
  if (channel) channel.call(request);
  return static_cast<bool>(channel);
} catch (const Error& error) {
  channel = {};
  if (!is_end_of_supervisor(error)) throw;
  return false;
}

// A sandbox that has the lock and no socket is on its way up or down, so it is waited for.
void publish_or_end(const SandboxFolder& folder) {
  for (Channel channel; !folder.lease && !folder.ending().has_ended();) {
    if (ask_supervisor(folder, channel, request::Publish())) return;
    if (folder.try_lock()) return end_interrupted(folder);
  }
}

// With the ending that belongs to it.
std::pair<ChangeSet, Ending> read_published(const SandboxFolder& folder, const SandboxRecord& record) {
  // Another caller may have a running sandbox publish again between the two reads.
  for (int attempt = folder.has_history() || !folder.ending().has_ended() ? 0 : 9; attempt < 10; ++attempt) {
    publish_or_end(folder);
    auto stored = read_change_set(folder.dir);
    ChangeSet set = stored ? std::move(*stored) : empty_change_set(record.workspace);
    Ending ending = folder.ending();
    if (set.digest != ending.digest) continue;
    if (record.imported) {
      set.destinations = record.imported->destinations;
      set.destinations.resize(set.roots.size());
    }
    return {std::move(set), std::move(ending)};
  }
  fail(code::damaged, "the change set of sandbox ", folder.id, " is not the one that was sealed");
}

bool is_held_unended(const SandboxFolder& folder) {
  return !folder.ending().has_ended() && folder.is_locked_by_another();
}

}  // namespace

Json to_json(const CommandReport& report) {
  return Json(report.result).set("changes", to_json(report.sealed.set, report.sealed.changes));
}

SealedChanges seal_and_log(const SandboxFolder& folder, const SandboxRecord& record, AuditLog& audit, Ending ending,
                           const ThrownPlaces& thrown, const Inspector& inspect) {
  const bool has_history = record.is_live() || folder.has_history();
  if (has_history) close_history(folder, record);
  const auto layers = layers_from_json(record.layers);
  auto earlier = read_change_set(folder.dir);
  SealedChanges sealed{earlier ? std::move(*earlier) : seal(folder.dir, {layers, record.workspace, record.started_ns})};
  const Findings moved_out = find_moved_out(sealed.set, thrown);
  // For a later seal, which may find no layers.
  keep_findings(folder, sealed.set, moved_out);
  if (!sealed.set.entries.empty()) {
    Findings& findings = ending.findings.emplace(inspect(sealed.set));
    // What was found at checkpoints, in earlier runs or by an earlier seal has been kept.
    if (has_history || earlier.has_value()) {
      keep_findings(folder, sealed.set, findings);
      findings = kept_findings(folder, sealed.set);
    }
    // What has just been kept may have come back with the rest.
    const auto is_moved_out = [](const Finding& finding) { return finding.rule == moved_out_rule; };
    if (std::none_of(findings.begin(), findings.end(), is_moved_out))
      findings.insert(findings.end(), moved_out.begin(), moved_out.end());
    sealed = with_changes(std::move(sealed.set), record, findings, load_rules_or_hold_everything(), Scrutiny::full);
    ending.head = workspace_head(sealed.set);
  }
  for (const auto& change : sealed.changes) audit.queue("change", to_json(sealed.set, change));
  ending.changes = sealed.changes.size();
  ending.digest = sealed.set.digest;
  audit.record("stop", ending);
  ending.audit_head = audit.head();
  folder.save(ending);
  if (has_history) note_published(folder, audit.head());
  return sealed;
}

void remove_layers(const SandboxFolder& folder) { folder.dir.remove_tree(layers_folder_name); }

void end_interrupted(const SandboxFolder& folder) {
  if (folder.ending().has_ended()) return;
  await_secret_guard(folder);
  if (folder.ending().has_ended()) return;
  AuditLog audit(folder.dir, folder.id);
  end_unattended(folder, audit, Outcome::interrupted);
}

void end_unattended(const SandboxFolder& folder, AuditLog& audit, Outcome outcome, const Inspector& inspect) {
  const SandboxRecord record = folder.record();
  seal_and_log(folder, record, audit, {.exit = {outcome}}, thrown_layers(folder.dir, layers_from_json(record.layers)),
               [&](const ChangeSet& set) { return inspect ? inspect(set) : unsearched_entries(folder, set); });
  remove_secrets_mark(folder);
  remove_layers(folder);
}

ChangeSet load_change_set(const SandboxFolder& folder) { return read_published(folder, folder.record()).first; }

SealedChanges load_changes(const SandboxFolder& folder, Scrutiny scrutiny) {
  const SandboxRecord record = folder.record();
  auto [set, ending] = read_published(folder, record);
  if (set.entries.empty()) return {std::move(set)};
  return with_changes(std::move(set), record, ending.findings.value_or(Findings()), load_rules(), scrutiny);
}

SealedChanges load_steps(const SandboxFolder& folder, std::int64_t from, std::int64_t to) {
  const SandboxRecord record = folder.record();
  ChangeSet set = read_changes_between(folder.dir, from, to, record.workspace);
  if (set.entries.empty()) return {std::move(set)};
  const Findings findings = kept_findings(folder, set);
  return with_changes(std::move(set), record, findings, load_rules_or_hold_everything(), Scrutiny::full, true);
}

Channel await_supervisor(const SandboxFolder& folder) {
  Channel channel = connect_to_supervisor(folder.dir);
  // One that is on its way up is about to listen, and one on its way down is about to record why. One that was killed
  // keeps its lock until the kernel has taken its mounts down.
  for (int look = 0; !channel && look < 500 && is_held_unended(folder); ++look) {
    ::usleep(10'000);
    channel = connect_to_supervisor(folder.dir);
  }
  return channel;
}

bool is_still_running(const SandboxFolder& folder) { return await_supervisor(folder) || is_held_unended(folder); }

void lock_sandbox(const SandboxFolder& folder) {
  for (int attempt = 0; !folder.lease; ++attempt) {
    if (ask_supervisor(folder, folder.lease, request::Lease())) folder.leased_lock = folder.lease.take_descriptors();
    if (folder.lease || folder.try_lock()) break;
    if (attempt >= 50 && folder.ending().has_ended())
      fail(code::busy, "sandbox ", folder.id, " is in use by another remand command");
  }
  if (!folder.dir.status_of(record_file_name)) fail(code::not_found, "sandbox ", folder.id, " has been discarded");
}

std::string_view status_of(const SandboxFolder& folder, const Ending& ending) {
  if (!ending.has_ended()) return folder.is_locked_by_another() ? "running" : "interrupted";
  if (ending.changes.value_or(0) == 0) return "clean";
  const Ledger ledger = folder.ledger();
  if (const auto* apply = ledger.last_apply_of(ending.digest)) return apply->is_complete ? "applied" : "partly-applied";
  const std::string verdict = ledger.digest == ending.digest ? ledger.verdict : "";
  return verdict == "accepted" ? "accepted" : verdict == "rejected" ? "rejected" : "pending";
}

}  // namespace remand
