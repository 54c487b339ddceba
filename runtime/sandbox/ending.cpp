#include "sandbox/ending.hpp"

#include "base/error.hpp"
#include "changes/layers.hpp"
#include "changes/seal.hpp"

namespace remand {
namespace {

Json to_json(const Findings& findings) {
  Json list = Json::array();
  for (const auto& [entry, rule, reason] : findings)
    list.push(Json::object({{"entry", entry}, {"rule", rule}, {"reason", reason}}));
  return list;
}

Findings findings_in(const Json& ending, const ChangeSet& set) {
  Findings findings;
  for (const auto& item : ending["findings"].items()) {
    findings.push_back({static_cast<std::size_t>(item["entry"].integer()), item["rule"].text(), item["reason"].text()});
    if (findings.back().entry >= set.entries.size()) fail(code::damaged, "a finding names no change");
  }
  return findings;
}

SealedChanges with_changes(ChangeSet set, const Json& record, const Json& ending, Rules rules, Scrutiny scrutiny) {
  SealedChanges sealed{.set = std::move(set)};
  Circumstances circumstances{record["manifest"]["protect"].texts(), {}, findings_in(ending, sealed.set)};
  for (const auto& file : record["manifest_files"].items()) circumstances.manifest_files.push_back(file.bytes("path"));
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

}  // namespace

SealedChanges seal_and_log(const SandboxFolder& folder, const Json& record, AuditLog& audit, const Json& how,
                           const Inspector& inspect) {
  const auto layers = layers_from_json(record["layers"]);
  auto earlier = read_change_set(folder.dir);
  SealedChanges sealed{earlier ? std::move(*earlier)
                               : seal(folder.dir, {layers, record.bytes("workspace"), record["started_ns"].integer()})};
  Json ending = how;
  if (!sealed.set.entries.empty()) {
    if (inspect) ending.set("findings", to_json(inspect(sealed.set)));
    sealed = with_changes(std::move(sealed.set), record, ending, load_rules_or_hold_everything(), Scrutiny::full);
  }
  for (const auto& change : sealed.changes) audit.queue("change", to_json(sealed.set, change));
  audit.record("stop", ending.set("changes", sealed.changes.size()).set("digest", sealed.set.digest));
  folder.write(ending_file_name, ending.set("audit_head", audit.head()));
  return sealed;
}

void remove_layers(const SandboxFolder& folder) { folder.dir.remove_tree(layers_folder_name); }

ChangeSet load_change_set(const SandboxFolder& folder) {
  const Json record = folder.read(record_file_name);
  if (!folder.dir.status_of(ending_file_name) && !folder.try_lock()) {
    fail(code::busy, "sandbox ", folder.id, " is still running; its changes are sealed when it ends");
  }
  if (!folder.dir.status_of(ending_file_name)) {
    AuditLog audit(folder.dir, folder.id);
    seal_and_log(folder, record, audit, Json::object({{"outcome", "interrupted"}}));
    remove_layers(folder);
  }
  auto stored = read_change_set(folder.dir);
  ChangeSet set = stored ? std::move(*stored) : empty_change_set(record.bytes("workspace"));
  if (set.digest != folder.read(ending_file_name)["digest"].text())
    fail(code::damaged, "the change set of sandbox ", folder.id, " is not the one that was sealed");
  if (const Json* imported = record.find("imported")) {
    set.destinations = imported->byte_list("destinations");
    set.destinations.resize(set.roots.size());
  }
  return set;
}

SealedChanges load_changes(const SandboxFolder& folder, Scrutiny scrutiny) {
  ChangeSet set = load_change_set(folder);
  if (set.entries.empty()) return {std::move(set)};
  return with_changes(std::move(set), folder.read(record_file_name), folder.read(ending_file_name), load_rules(),
                      scrutiny);
}

void lock_sandbox(const SandboxFolder& folder) {
  for (int attempt = 0; !folder.try_lock(); ++attempt) {
    if (!folder.dir.status_of(ending_file_name)) fail(code::busy, "sandbox ", folder.id, " is still running");
    if (attempt == 50) fail(code::busy, "sandbox ", folder.id, " is in use by another remand command");
  }
  if (!folder.dir.status_of(record_file_name)) fail(code::not_found, "sandbox ", folder.id, " has been discarded");
}

void note_applied(const SandboxFolder& /*folder*/, const ChangeSet& /*set*/, const std::string& /*token*/,
                  const std::vector<TakenEntry>& /*entries*/) {}

void note_undone(const SandboxFolder& /*folder*/, const std::string& /*token*/) {}

std::string workspace_in(const Json& record) {
  return (record.find("imported") != nullptr ? record["imported"] : record).bytes("workspace");
}

Json last_apply_of(const Json& ledger, std::string_view digest) {
  const auto& applies = ledger["applies"].items();
  return !applies.empty() && applies.back()["digest"].text() == digest ? applies.back() : Json();
}

std::string_view status_of(const SandboxFolder& folder, const Json& ending) {
  if (ending.is(Json::Kind::null)) return folder.is_locked_by_another() ? "running" : "interrupted";
  if (ending["changes"].integer() == 0) return "clean";
  const Json ledger = folder.read(ledger_file_name);
  const std::string& digest = ending["digest"].text();
  if (const Json apply = last_apply_of(ledger, digest); !apply.is(Json::Kind::null))
    return apply["complete"].boolean() ? "applied" : "partly-applied";
  const std::string verdict = ledger["digest"].text() == digest ? ledger["verdict"].text() : "";
  return verdict == "accepted" ? "accepted" : verdict == "rejected" ? "rejected" : "pending";
}

}  // namespace remand
