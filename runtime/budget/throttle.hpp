// `cpus` without the cpu controller: the workload is stopped until time has paid for what it used.
#pragma once

#include <algorithm>
#include <cstdint>

#include "budget/limits.hpp"

namespace remand {

class Throttle {
 public:
  enum class Order : std::uint8_t { none, stop, resume, give_up };

  explicit Throttle(std::uint64_t millicpus) : millicpus_(millicpus), credit_us_(burst_us()) {}

  // Takes the sandbox's CPU time so far, and the time since the last call.
  Order account(std::uint64_t total_us, std::uint64_t interval_us) {
    const auto used_us = static_cast<std::int64_t>(left_of(total_us, total_us_));
    total_us_ = total_us;
    credit_us_ =
        std::min(burst_us(), credit_us_ + static_cast<std::int64_t>(interval_us * millicpus_ / 1000) - used_us);
    // A timer of the workload's can send SIGCONT.
    used_while_stopped_us_ = is_stopped_ ? used_while_stopped_us_ + used_us : 0;
    const bool was_stopped = is_stopped_;
    is_stopped_ = credit_us_ < 0;
    if (!is_stopped_) return was_stopped ? Order::resume : Order::none;
    return used_while_stopped_us_ > 1'000'000 ? Order::give_up : Order::stop;
  }

  bool is_stopped() const { return is_stopped_; }

 private:
  // A tenth of a second's share, as with the controller.
  std::int64_t burst_us() const { return static_cast<std::int64_t>(millicpus_ * 100); }

  std::uint64_t millicpus_;
  std::int64_t credit_us_;
  std::uint64_t total_us_ = 0;
  std::int64_t used_while_stopped_us_ = 0;
  bool is_stopped_ = false;
};

}  // namespace remand
