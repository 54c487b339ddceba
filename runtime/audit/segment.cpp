#include "audit/segment.hpp"

#include "base/error.hpp"
#include "base/json.hpp"

namespace remand {
namespace {

std::string message_of(const Segment& segment) {
  return cat("remand-audit-1 ", segment.id, ' ', segment.first, ' ', segment.end, ' ', segment.head, ' ',
             segment.is_closed ? "closed" : "open", ' ', segment.successor.empty() ? "-" : segment.successor);
}

}  // namespace

std::string Segment::signed_line(const SigningKey& signer) const {
  std::string line = Json::object({{"version", 1},
                                   {"id", id},
                                   {"first", first},
                                   {"end", end},
                                   {"head", head},
                                   {"closed", is_closed},
                                   {"key", key},
                                   {"successor", successor},
                                   {"signature", signer.sign(message_of(*this))}})
                         .dump();
  if (line.size() >= segment_line_bytes) fail(code::system, "the audit log's id is too long to sign");
  line.resize(segment_line_bytes - 1, ' ');
  return line += '\n';
}

std::optional<Segment> Segment::parse(std::string_view line) {
  try {
    const Json json = Json::parse(line, signatures_file_name, code::damaged);
    Segment segment{json["id"].text(),        json["first"].integer(), json["end"].integer(),   json["head"].text(),
                    json["closed"].boolean(), json["key"].text(),      json["successor"].text()};
    if (json["version"].integer() != 1 || segment.first < 0 || segment.end < segment.first ||
        !is_signed_by(segment.key, message_of(segment), json["signature"].text()))
      return std::nullopt;
    return segment;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace remand
