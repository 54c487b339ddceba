// The audit log: JSON Lines, each record naming the SHA-256 of the line before it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/dir.hpp"
#include "base/json.hpp"

namespace remand {

inline constexpr std::int64_t audit_format_version = 1;
inline constexpr std::string_view audit_file_name = "audit.jsonl";

// One process writes at a time: whoever holds the sandbox's lock.
class AuditLog {
 public:
  // Starts the log in `folder`, or continues the one that is there.
  AuditLog(const Dir& folder, std::string sandbox_id);

  // The record is in the file when this returns. Throws otherwise, so that the action it announces
  // does not happen.
  void record(std::string_view type, const Json& fields);
  // For long runs of records: the next `record` writes them out.
  void queue(std::string_view type, const Json& fields);

  // From now on, `mark` stands for `value` in every string of a record's own fields.
  void redact(std::string value, std::string mark);
  void sync() const;

  // After another process has added to the log.
  void catch_up(const Dir& folder);

  // The SHA-256 of the last line.
  const std::string& head() const { return head_; }

 private:
  void flush();
  std::string redacted_text(std::string text) const;
  Json redacted(const Json& value, bool is_base64) const;

  Fd file_;
  std::string sandbox_id_;
  std::string head_;
  std::int64_t next_sequence_ = 0;
  std::string queued_;
  std::vector<std::pair<std::string, std::string>> redactions_;
};

// Calls `visit` with each whole line and its record.
void read_audit_log(const Dir& folder, const std::function<void(std::string_view, const Json&)>& visit);

struct ChainCheck {
  std::size_t records = 0;
  std::string head;
  std::string previous_head;
  // The head as it was after the `stop` record. Empty before that.
  std::string head_at_stop;
  // Names the first record that does not follow from the one before.
  std::optional<std::string> fault;
};
ChainCheck check_audit_chain(const Dir& folder);

}  // namespace remand
