#include "audit/log.hpp"

#include <unistd.h>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/lines.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

std::string head_of_empty_log() { return to_hex(Digest{}); }

LineReader lines_of(const Dir& folder) { return {folder.open_file(audit_file_name, O_RDONLY), "the audit log"}; }

}  // namespace

AuditLog::AuditLog(const Dir& folder, std::string sandbox_id)
    : file_(folder.open_file(audit_file_name, O_WRONLY | O_CREAT | O_APPEND, 0600)),
      sandbox_id_(std::move(sandbox_id)),
      head_(head_of_empty_log()) {
  catch_up(folder);
}

void AuditLog::catch_up(const Dir& folder) {
  next_sequence_ = 0;
  const off_t size = ::lseek(file_.number(), 0, SEEK_END);
  if (size == 0) return;
  LineReader lines = lines_of(folder);
  std::string last;
  for (; const auto line = lines.next(); ++next_sequence_) last = *line;
  if (next_sequence_ != 0) head_ = sha256_hex(last);
  // A writer that was killed can leave half a line. What that line announced never happened.
  const auto torn = static_cast<off_t>(lines.remainder().size());
  if (torn != 0 && ::ftruncate(file_.number(), size - torn) != 0) fail_errno("cannot continue the audit log");
}

void AuditLog::record(std::string_view type, const Json& fields) {
  queue(type, fields);
  flush();
}

void AuditLog::queue(std::string_view type, const Json& fields) {
  Json record = Json::object({{"seq", next_sequence_++},
                              {"time", format_time(wall_clock_ns())},
                              {"type", type},
                              {"id", sandbox_id_},
                              {"prev", head_}});
  const std::string line = record.merge(redactions_.empty() ? fields : redacted(fields, false)).dump();
  head_ = sha256_hex(line);
  append(queued_, line, '\n');
  if (queued_.size() > 256 * kibibyte) flush();
}

void AuditLog::redact(std::string value, std::string mark) {
  if (!value.empty()) redactions_.emplace_back(std::move(value), std::move(mark));
}

std::string AuditLog::redacted_text(std::string text) const {
  for (const auto& [value, mark] : redactions_) {
    for (std::size_t at = 0; (at = text.find(value, at)) != std::string::npos; at += mark.size())
      text.replace(at, value.size(), mark);
  }
  return text;
}

Json AuditLog::redacted(const Json& value, bool is_base64) const {
  if (value.is(Json::Kind::serialised)) return redacted(Json::parse(value.text(), "a record", code::damaged), false);
  if (value.is(Json::Kind::string))
    return is_base64 ? to_base64(redacted_text(from_base64(value.text()))) : redacted_text(value.text());
  if (value.items().empty()) return value;
  Json copy = value.is(Json::Kind::array) ? Json::array() : Json::object();
  for (std::size_t at = 0; at < value.items().size(); ++at) {
    if (value.is(Json::Kind::array)) {
      copy.push(redacted(value.items()[at], is_base64));
    } else {
      copy.set(value.keys()[at], redacted(value.items()[at], value.keys()[at].ends_with("_base64")));
    }
  }
  return copy;
}

void AuditLog::sync() const { sync_file(file_, "the audit log"); }

void AuditLog::flush() {
  if (try_write_all(file_, std::exchange(queued_, {}))) return;
  // Anything written after a torn line would not chain.
  file_.close();
  fail_errno("cannot write the audit log");
}

void read_audit_log(const Dir& folder, const std::function<void(std::string_view, const Json&)>& visit) {
  LineReader lines = lines_of(folder);
  for (std::size_t number = 1; const auto line = lines.next(); ++number) {
    visit(*line, Json::parse(*line, cat("audit log line ", number), code::damaged));
  }
}

ChainCheck check_audit_chain(const Dir& folder) {
  ChainCheck check{.head = head_of_empty_log()};
  try {
    read_audit_log(folder, [&](std::string_view line, const Json& record) {
      if (!record["seq"].is(Json::Kind::integer) ||
          record["seq"].integer() != static_cast<std::int64_t>(check.records)) {
        fail(code::damaged, "record ", check.records, " is missing or out of place");
      }
      if (record["prev"].text() != check.head) {
        fail(code::damaged, "record ", check.records,
             " does not follow from the record before it: one of the two was edited");
      }
      check.previous_head = std::exchange(check.head, sha256_hex(line));
      if (record["type"].text() == "stop") check.head_at_stop = check.head;
      ++check.records;
    });
  } catch (const Error& error) {
    check.fault = error.what();
  }
  return check;
}

}  // namespace remand
