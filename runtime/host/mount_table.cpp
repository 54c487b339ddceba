#include "host/mount_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace remand {
namespace {

// The kernel writes a blank, a newline or a backslash as a backslash and three octal digits.
std::string unescape(std::string_view field) {
  std::string out;
  for (std::size_t at = 0; at < field.size(); ++at) {
    const auto byte = field[at] == '\\' ? parse_number(field.substr(at + 1, 3), 8) : std::nullopt;
    out += byte ? static_cast<char>(*byte) : field[at];
    if (byte) at += 3;
  }
  return out;
}

}  // namespace

std::vector<MountRecord> parse_mount_table(std::string_view text) {
  std::vector<MountRecord> records;
  for (const auto line : split(text, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 9) continue;
    const auto separator = std::find(fields.begin() + 6, fields.end() - 1, "-");
    if (separator != fields.end() - 1)
      records.push_back({unescape(fields[3]), unescape(fields[4]), std::string(separator[1])});
  }
  return records;
}

const std::vector<MountRecord>& mount_table() {
  static const auto table = [] {
    const auto text = read_file("/proc/self/mountinfo");
    if (!text) fail(code::setup_failed, "cannot read /proc/self/mountinfo; remand needs /proc");
    return parse_mount_table(*text);
  }();
  return table;
}

}  // namespace remand
