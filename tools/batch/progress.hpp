// A bar on standard error, if that is a terminal.
#pragma once

#include <cstdint>

namespace remand {

class Progress {
 public:
  Progress(std::size_t finished_before, std::size_t pending, bool is_wanted);
  Progress(const Progress&) = delete;
  // Erases the bar.
  ~Progress();

  void count(bool succeeded);
  std::size_t pending() const { return pending_ - ran_; }

 private:
  void draw();

  std::size_t finished_before_;
  std::size_t pending_;
  bool is_shown_;
  std::uint64_t started_ms_;
  std::uint64_t drawn_ms_ = 0;
  std::size_t ran_ = 0;
  std::size_t unsuccessful_ = 0;
};

}  // namespace remand
