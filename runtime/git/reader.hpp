// Reads git's binary formats. Past the end it gives zeros, and says so afterwards.
#pragma once

#include <cstdint>
#include <string_view>

namespace remand::git {

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool failed() const { return failed_; }
  std::size_t left() const { return rest_.size(); }

  std::string_view take(std::size_t count) {
    failed_ = failed_ || count > rest_.size();
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint32_t number(std::size_t width = 4) {
    std::uint32_t value = 0;
    for (const char byte : take(width)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view terminated() {
    const auto text = take(rest_.find('\0'));
    take(1);
    return text;
  }

  // The offset encoding of pack files, which version 4 of the index uses for the length to cut from the last path.
  std::uint32_t varint() {
    std::uint32_t byte = number(1);
    std::uint32_t value = byte & 127;
    while ((byte & 128) != 0) {
      byte = number(1);
      value = (value + 1) << 7 | (byte & 127);
    }
    return value;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace remand::git
