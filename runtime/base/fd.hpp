// Descriptors with one owner. Everything that makes one sets close-on-exec.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace remand {

class FdView {
 public:
  constexpr FdView() = default;
  constexpr explicit FdView(int number) : number_(number) {}
  constexpr int number() const { return number_; }
  constexpr explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

class Fd {
 public:
  Fd() = default;
  // A negative number, as from a failed call, makes an empty Fd.
  explicit Fd(long adopted) noexcept : number_(adopted < 0 ? -1 : static_cast<int>(adopted)) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    other.close();
    return *this;
  }
  ~Fd() { close(); }

  // Leaves errno alone, so a destructor cannot hide why the call before it failed.
  void close() noexcept;
  int release() noexcept { return std::exchange(number_, -1); }
  int number() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  operator FdView() const& noexcept { return FdView(number_); }
  operator FdView() && = delete;

 private:
  int number_ = -1;
};

inline constexpr FdView standard_input{0};
inline constexpr FdView standard_output{1};
inline constexpr FdView standard_error{2};

struct Pipe {
  Fd read_end;
  Fd write_end;
};
Pipe make_pipe();
Fd duplicate(FdView fd);
// A descriptor that becomes readable, and stays so, once `raise_event` is called on it.
Fd make_event();
void raise_event(FdView event) noexcept;
// True when a read would not block. A negative timeout waits for ever.
bool is_readable(FdView fd, int timeout_ms = 0) noexcept;

// Waits out a non-blocking descriptor. False, with errno set, when not everything was written.
bool try_write_all(FdView fd, std::string_view bytes) noexcept;
void write_all(FdView fd, std::string_view bytes, std::string_view what);
// Fills the buffer unless the file ends first, and returns the number of bytes read.
std::size_t read_at(FdView fd, std::span<char> buffer, std::uint64_t offset, std::string_view what);
// Reads to the end of the file, or until `limit` bytes have arrived.
std::string read_all(FdView fd, std::string_view what, std::size_t limit = SIZE_MAX);
// Nothing when the path is not a regular file that can be opened. Never waits on a FIFO.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = SIZE_MAX);
// Sets one of the kernel's control files. False, with errno set, when it refuses.
bool try_write_file(const std::string& path, std::string_view text) noexcept;

// Closes every descriptor from 3 up, except those listed. Sorts the list.
bool close_all_except(std::span<int> kept) noexcept;

}  // namespace remand
