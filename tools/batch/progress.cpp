#include "batch/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace remand {

Progress::Progress(std::size_t finished_before, std::size_t pending, bool is_wanted)
    : finished_before_(finished_before),
      pending_(pending),
      is_shown_(is_wanted && pending != 0 && ::isatty(STDERR_FILENO) != 0),
      started_ms_(elapsed_ms()) {
  draw();
}

Progress::~Progress() {
  if (is_shown_) try_write_all(standard_error, "\r\033[K");
}

void Progress::count(bool succeeded) {
  constexpr std::uint64_t redraw_ms = 50;
  ++ran_;
  if (!succeeded) ++unsuccessful_;
  if (elapsed_ms() - drawn_ms_ >= redraw_ms || pending() < 10) draw();
}

void Progress::draw() {
  if (!is_shown_) return;
  constexpr std::size_t bar_width = 24;
  drawn_ms_ = elapsed_ms();
  const std::size_t done = finished_before_ + ran_;
  const std::size_t total = finished_before_ + pending_;
  const std::size_t filled = bar_width * done / total;
  std::string line =
      cat("remand: [", std::string(filled, '#'), std::string(bar_width - filled, '-'), "] ", done, '/', total);
  if (unsuccessful_ != 0) append(line, ", ", unsuccessful_, " failed");
  if (const auto seconds = ran_ == 0 ? 0 : (drawn_ms_ - started_ms_) * pending() / ran_ / 1000; seconds != 0)
    append(line, ", ", format_duration((seconds > 120 ? seconds / 60 * 60 : seconds) * 1000), " left");
  // A line that wrapped could not be drawn over.
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && line.size() >= size.ws_col)
    line.resize(size.ws_col - 1);
  // The cursor waits at the start, so that a message takes the bar's line.
  try_write_all(standard_error, cat('\r', line, "\033[K\r"));
}

}  // namespace remand
