// Checks a log against its chain and its signatures.
#pragma once

#include "audit/segment.hpp"
#include "base/dir.hpp"

namespace remand {

struct CheckedSegment : Segment {
  // The type of its first record.
  std::string opening;
};

struct ChainCheck {
  std::size_t records = 0;
  std::string head;
  std::string previous_head;
  // The head as it was after the last `stop` record. Empty before that.
  std::string head_at_stop;
  std::vector<CheckedSegment> segments;
  // Written by a process that died before it had signed them.
  std::size_t unsigned_records = 0;
  // The first thing that is wrong, and the record that it names.
  std::optional<std::string> fault;
  std::optional<std::int64_t> faulty_record;
};

// Accepts any signer. Whoever can rewrite a log can also sign it anew, so `check_signers` must follow.
ChainCheck check_audit_chain(const Dir& folder);

// With `given` keys, the first segment must be signed by one of those; otherwise by one of the state
// directory's `own`. Returns the fault.
std::optional<std::string> check_signers(const ChainCheck& check, const Strings& given, const Strings& own);

}  // namespace remand
