// A log and its signatures. The input's lines are logged as records, and its last line then edits the two files:
// two bytes of place, one of the length to cut, and what to put there.
#include "audit/log.hpp"
#include "audit/verify.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "scratch.hpp"

namespace remand {
namespace {

std::size_t write_log(const Dir& folder, const std::vector<std::string_view>& lines) {
  std::optional<AuditLog> log(std::in_place, folder, "0123456789ab");
  log->record("start", Json::object());
  std::size_t count = 1;
  for (const auto line : lines) {
    try {
      const Json fields = Json::parse(line, "a record", code::usage);
      if (!fields.is(Json::Kind::object)) continue;
      log->redact(fields["redact"].text(), "[secret]");
      log->record(fields["type"].text(), fields);
      ++count;
      if (fields["reopen"].boolean()) log.emplace(folder, "0123456789ab");
    } catch (const Error& error) {
      expect(error.code() == code::usage, "any object can be logged");
    }
  }
  return count;
}

std::string edited(std::string text, std::string_view edit) {
  const auto byte = [&](std::size_t at) -> std::size_t { return static_cast<std::uint8_t>(edit[at]); };
  return text.replace((byte(0) << 8 | byte(1)) % (text.size() + 1), byte(2), edit.substr(3));
}

}  // namespace

void fuzz(std::string_view input) {
  static const Scratch scratch;
  static const Dir folder = Dir::create(scratch / "sandboxes/0123456789ab", 0700);
  const auto verify = [&] {
    ChainCheck check = check_audit_chain(folder);
    static const Strings own = own_public_keys(scratch / "");
    if (!check.fault) check.fault = check_signers(check, {}, own);
    return check;
  };
  auto lines = split(input, '\n');
  const std::string_view edit = lines.back();
  lines.resize(std::min<std::size_t>(lines.size() - 1, 6));
  for (const auto name : {audit_file_name, signatures_file_name}) overwrite(folder, name, "");
  const std::size_t count = write_log(folder, lines);
  const ChainCheck whole = verify();
  expect(!whole.fault && whole.records == count && whole.unsigned_records == 0, "what was logged verifies");
  read_audit_log(folder, [](std::string_view, const Json& record) { describe_record(record); });
  if (edit.size() < 3) return;

  // Blanks in a signature's line mean nothing, so an edit there may pass. It must then vouch for no other log.
  const std::string signatures = folder.read(signatures_file_name).value_or("");
  overwrite(folder, signatures_file_name, edited(signatures, edit));
  const ChainCheck resigned = verify();
  expect(resigned.fault || (resigned.head == whole.head && resigned.unsigned_records == 0),
         "edited signatures hide nothing");
  overwrite(folder, signatures_file_name, signatures);

  const std::string text = folder.read(audit_file_name).value_or("");
  const std::string forged = edited(text, edit);
  overwrite(folder, audit_file_name, forged);
  expect(verify().fault.has_value() == (forged != text), "every edit is found");
  // The next writer drops half a line at the end, as it would after a crash.
  AuditLog(folder, "0123456789ab").record("review", Json::object());
  expect(verify().fault || forged.substr(0, forged.rfind('\n') + 1) == text, "going on with a log does not mend it");
}

}  // namespace remand
