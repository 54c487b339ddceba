#include "base/lines.hpp"

#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {

std::optional<std::string_view> LineReader::next() {
  // Longer than any line that remand writes.
  constexpr std::size_t longest_line = 64 * mebibyte;
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(start_, 0));
    const std::size_t searched = buffer_.size();
    if (searched > longest_line) fail(code::damaged, name_, " has a line longer than ", format_size(longest_line));
    buffer_ += read_all(file_, name_, 64 * kibibyte);
    if (buffer_.size() == searched) return std::nullopt;
    end = buffer_.find('\n', searched);
  }
  const std::size_t begin = std::exchange(start_, end + 1);
  return std::string_view(buffer_).substr(begin, end - begin);
}

void BufferedWriter::flush() {
  write_all(file_, buffer_, name_);
  buffer_.clear();
}

}  // namespace remand
