// The three ways in which a connection ends early.
#pragma once

#include <stdexcept>

#include "manifest/denial.hpp"

namespace remand {

// The gateway says no. The log, the result and an HTTP client are all told.
struct Refusal : std::runtime_error {
  explicit Refusal(Denial denied, unsigned http_status = 403)
      : std::runtime_error(describe(denied)), denial(std::move(denied)), status(http_status) {}

  Denial denial;
  unsigned status;
  // It is the supervisor's own.
  bool is_logged = false;
};

// What is granted cannot be had. The caller is told why, since the workload may see only a reset.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A peer went away, which needs no explaining.
struct Broken : std::runtime_error {
  Broken() : std::runtime_error("the connection broke") {}
};

}  // namespace remand
