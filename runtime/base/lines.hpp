// Files read and written a piece at a time, so that memory does not follow their size.
#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace remand {

class LineReader {
 public:
  LineReader(Fd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  // The next line without its newline, valid until the next call. A last line that has no newline
  // is not returned: it is in `remainder`.
  std::optional<std::string_view> next();
  std::string_view remainder() const { return std::string_view(buffer_).substr(start_); }

 private:
  Fd file_;
  std::string name_;
  std::string buffer_;
  std::size_t start_ = 0;
};

// Nothing is written for sure until `flush`.
class BufferedWriter {
 public:
  BufferedWriter(FdView file, std::string name) : file_(file), name_(std::move(name)) {}

  template <class... Parts>
  void write(const Parts&... parts) {
    append(buffer_, parts...);
    if (buffer_.size() >= capacity) flush();
  }
  void flush();

 private:
  static constexpr std::size_t capacity = std::size_t{64} << 10;
  FdView file_;
  std::string name_;
  std::string buffer_;
};

}  // namespace remand
