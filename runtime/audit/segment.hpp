// The signed head of a run of records. A log's segments lie beside it, one line each.
#pragma once

#include <cstdint>
#include <optional>

#include "audit/keys.hpp"

namespace remand {

inline constexpr std::string_view signatures_file_name = "audit.sig";
// Every line is padded to a disk sector, so that it can be replaced in place and is never half old.
inline constexpr std::size_t segment_line_bytes = 512;

struct Segment {
  std::string id;
  // It signs the records from `first` up to, and not including, `end`.
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::string head;
  // Its writer ended in good order.
  bool is_closed = false;
  std::string key;
  std::string successor;

  std::string signed_line(const SigningKey& signer) const;
  // Nothing unless the line is signed by the key that it names.
  static std::optional<Segment> parse(std::string_view line);
};

}  // namespace remand
