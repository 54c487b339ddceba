#include "apply/ledger.hpp"

#include <unistd.h>

#include "audit/log.hpp"
#include "base/error.hpp"

namespace remand {
namespace {

void save(const SandboxFolder& folder, Json& ledger) {
  folder.dir.replace_durably(ledger_file_name, ledger.set("version", state_format_version).dump() + '\n');
}

}  // namespace

void record_event(const SandboxFolder& folder, const std::string& token, std::string_view type, Json fields,
                  const std::function<void(Json&)>& update) {
  Json ledger = folder.read(ledger_file_name);
  if (ledger.is(Json::Kind::null)) ledger = Json::object({{"audit_head", folder.read(ending_file_name)["audit_head"]}});
  if (ledger["recorded"].text() == token) return;

  AuditLog audit(folder.dir, folder.id);
  const bool has_grown = audit.head() != ledger["audit_head"].text();
  // A log that was tampered with must go on failing its check, so the head is then left as it is.
  const bool is_intact = !has_grown || !ledger["recording"].is(Json::Kind::null);
  if (!has_grown || ledger["recording"].text() != token) {
    if (is_intact) save(folder, ledger.set("audit_head", audit.head()).set("recording", token));
    audit.record(type, fields.set("uid", ::getuid()));
  }
  audit.sync();
  if (update) update(ledger);
  if (is_intact) ledger.set("audit_head", audit.head());
  save(folder, ledger.set("recording", {}).set("recorded", token));
}

LogCheck check_log(const SandboxFolder& folder) {
  const ChainCheck chain = check_audit_chain(folder.dir);
  const Json ending = folder.read(ending_file_name);
  const Json ledger = folder.read(ledger_file_name);
  LogCheck check{chain, has_ended(ending)};
  const Json& last = ledger.is(Json::Kind::null) ? ending : ledger;
  const bool ends_right = last["audit_head"].text() == chain.head || (!ledger["recording"].is(Json::Kind::null) &&
                                                                      last["audit_head"].text() == chain.previous_head);
  if (!check.fault && check.has_ended && (!ends_right || ending["audit_head"].text() != chain.head_at_stop)) {
    check.fault = cat("the log does not end where it was closed: record ", check.records,
                      " is missing, or the last one was edited or added");
  }
  return check;
}

}  // namespace remand
