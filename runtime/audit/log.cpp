#include "audit/log.hpp"

#include <unistd.h>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/lines.hpp"
#include "base/path.hpp"
#include "base/system/process.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

std::string state_directory_of(const Dir& folder) {
  const auto path = link_text(cat("/proc/self/fd/", folder.number()));
  if (!path) fail_errno("cannot find the audit log's key");
  return std::string(parent_of(parent_of(*path)));
}

std::size_t size_of(FdView file) {
  const off_t size = ::lseek(file.number(), 0, SEEK_END);
  if (size < 0) fail_errno("cannot find the end of the audit log");
  return size;
}

LineReader lines_of(const Dir& folder) { return {folder.open_file(audit_file_name, O_RDONLY), "the audit log"}; }

}  // namespace

std::string head_of_empty_log() { return to_hex(Digest{}); }

AuditLog::AuditLog(const Dir& folder, std::string sandbox_id, Signing signing)
    : file_(folder.open_file(audit_file_name, O_RDWR | O_CREAT | O_APPEND, 0600)),
      signatures_(folder.open_file(signatures_file_name, O_RDWR | O_CREAT, 0600)),
      key_(SigningKey::in_use(state_directory_of(folder))),
      sandbox_id_(std::move(sandbox_id)),
      head_(head_of_empty_log()) {
  open_at_end();
  if (signing == Signing::new_segment || segment_offset_ == 0) return;
  // A signature that does not fit the log is the evidence of tampering, and is never replaced.
  std::string line(segment_line_bytes, ' ');
  read_at(signatures_, line, segment_offset_ - segment_line_bytes, "the audit log's signatures");
  const auto last = Segment::parse(line);
  if (!last || !last->is_closed || last->key != key_.public_key() || last->head != head_ || last->end != next_sequence_)
    return;
  segment_offset_ -= segment_line_bytes;
  written_.first = last->first;
}

AuditLog::~AuditLog() {
  try {
    close_segment();
  } catch (const Error&) {
    // The segment stays open, which is the truth.
  }
}

void AuditLog::close_segment() {
  if (!file_ || !segment_ || segment_->is_closed) return;
  segment_->is_closed = true;
  sign();
}

void AuditLog::open_at_end() {
  segment_.reset();
  find_end();
  written_ = {sandbox_id_, next_sequence_, next_sequence_, head_, false, key_.public_key(), key_.successor()};
  segment_offset_ = size_of(signatures_) / segment_line_bytes * segment_line_bytes;
}

void AuditLog::lend(const std::function<void()>& meanwhile) {
  if (!queued_.empty()) flush();
  close_segment();
  try {
    meanwhile();
  } catch (...) {
    open_at_end();
    throw;
  }
  open_at_end();
}

// From the back, so that a long log is continued as quickly as a short one.
void AuditLog::find_end() {
  const std::size_t size = size_of(file_);
  for (std::size_t length = std::min<std::size_t>(size, 4096); length != 0; length = std::min(size, 8 * length)) {
    std::string tail(length, '\0');
    read_at(file_, tail, size - length, "the audit log");
    const std::size_t whole = tail.rfind('\n') + 1;
    const std::size_t start = whole < 2 ? 0 : tail.rfind('\n', whole - 2) + 1;
    if (start == 0 && length < size) continue;
    // A writer that was killed can leave half a line. What that line announced never happened.
    if (whole != length && ::ftruncate(file_.number(), static_cast<off_t>(size - length + whole)) != 0)
      fail_errno("cannot continue the audit log");
    if (whole == 0) return;
    const std::string_view last = std::string_view(tail).substr(start, whole - 1 - start);
    head_ = sha256_hex(last);
    // A line that was tampered with fails the log's check whatever number follows it.
    const std::size_t digits = last.find(':') + 1;
    next_sequence_ = static_cast<std::int64_t>(
                         parse_number(trim(last.substr(digits, last.find(',') - digits))).value_or(0) % INT64_MAX) +
                     1;
    return;
  }
}

void AuditLog::record(std::string_view type, const Json& fields) {
  queue(type, fields);
  flush(type == "stop");
  if (observer_) observer_(type, fields);
}

void AuditLog::queue(std::string_view type, const Json& fields) {
  const Json own = Json::object({{"seq", next_sequence_++},
                                 {"time", format_time(wall_clock_ns())},
                                 {"type", type},
                                 {"id", sandbox_id_},
                                 {"prev", head_}});
  const Json cleaned = redactions_.empty() ? Json() : redacted(fields, false);
  const Json& shown = redactions_.empty() ? fields : cleaned;
  std::string line = own.dump();
  line.pop_back();
  for (std::size_t at = 0; at < shown.keys().size(); ++at) {
    // Some fields come from another process, which must not set the record's own.
    if (own.find(shown.keys()[at]) == nullptr)
      append(line, ',', Json(shown.keys()[at]).dump(), ':', shown.items()[at].dump());
  }
  line += '}';
  head_ = sha256_hex(line);
  append(queued_, line, '\n');
  bytes_added_ += line.size() + 1;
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

void AuditLog::sync() const {
  sync_file(file_, "the audit log");
  sync_file(signatures_, "the audit log's signatures");
}

void AuditLog::sign() {
  const std::string line = segment_->signed_line(key_);
  if (::pwrite(signatures_.number(), line.data(), line.size(), static_cast<off_t>(segment_offset_)) !=
      segment_line_bytes) {
    file_.close();
    fail_errno("cannot sign the audit log");
  }
}

void AuditLog::flush(bool closes) {
  if (segment_ && segment_->is_closed) {
    segment_.reset();
    segment_offset_ += segment_line_bytes;
    written_.first = written_.end;
  }
  // The segment is opened first: unsigned records after a closed one can then only be a forger's.
  if (!segment_) {
    segment_ = written_;
    sign();
  }
  if (!try_write_all(file_, std::exchange(queued_, {}))) {
    // Anything written after a torn line would not chain.
    file_.close();
    fail_errno("cannot write the audit log");
  }
  written_.end = next_sequence_;
  written_.head = head_;
  segment_ = written_;
  segment_->is_closed = closes;
  sign();
}

void read_audit_log(const Dir& folder, const std::function<void(std::string_view, const Json&)>& visit) {
  LineReader lines = lines_of(folder);
  for (std::size_t number = 1; const auto line = lines.next(); ++number) {
    visit(*line, Json::parse(*line, cat("audit log line ", number), code::damaged));
  }
}

}  // namespace remand
