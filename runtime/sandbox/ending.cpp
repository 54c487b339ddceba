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

SealedChanges with_changes(ChangeSet set, const Json& ending) {
  SealedChanges sealed{.set = std::move(set)};
  sealed.changes = list_changes(sealed.set, findings_in(ending, sealed.set));
  return sealed;
}

}  // namespace

SealedChanges seal_and_log(const SandboxFolder& folder, const Json& record, AuditLog& audit, const Json& how,
                           const Inspector& inspect) {
  const auto layers = layers_from_json(record["layers"]);
  auto earlier = read_change_set(folder.dir);
  ChangeSet set = earlier ? std::move(*earlier)
                          : seal(folder.dir, {layers, record.bytes("workspace"), record["started_ns"].integer()});
  Json ending = how;
  if (inspect && !set.entries.empty()) ending.set("findings", to_json(inspect(set)));
  SealedChanges sealed = with_changes(std::move(set), ending);
  for (const auto& change : sealed.changes) audit.queue("change", to_json(sealed.set, change));
  audit.record("stop", ending.set("changes", sealed.changes.size()).set("digest", sealed.set.digest));
  folder.write(ending_file_name, ending.set("audit_head", audit.head()));
  return sealed;
}

void remove_layers(const SandboxFolder& folder) { folder.dir.remove_tree(layers_folder_name); }

SealedChanges load_changes(const SandboxFolder& folder) {
  const Json record = folder.read(record_file_name);
  if (!folder.dir.status_of(ending_file_name) && !folder.try_lock()) {
    fail(code::busy, "sandbox ", folder.id, " is still running; its changes are sealed when it ends");
  }
  const Json ending = folder.read(ending_file_name);
  if (ending.is(Json::Kind::null)) {
    AuditLog audit(folder.dir, folder.id);
    SealedChanges sealed = seal_and_log(folder, record, audit, Json::object({{"outcome", "interrupted"}}));
    remove_layers(folder);
    return sealed;
  }
  auto stored = read_change_set(folder.dir);
  ChangeSet set = stored ? std::move(*stored) : empty_change_set(record.bytes("workspace"));
  if (set.digest != ending["digest"].text())
    fail(code::damaged, "the change set of sandbox ", folder.id, " is not the one that was sealed");
  return with_changes(std::move(set), ending);
}

std::string_view status_of(const SandboxFolder& folder, const Json& ending) {
  if (ending.is(Json::Kind::null)) return folder.is_locked_by_another() ? "running" : "interrupted";
  return ending["changes"].integer() != 0 ? "pending" : "clean";
}

}  // namespace remand
