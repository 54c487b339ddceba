// The budgets as a manifest declares them. What it leaves out gets its default from the host.
#pragma once

#include <cstdint>
#include <optional>

namespace remand {

struct Budgets {
  std::optional<std::uint64_t> wall_ms;
  std::optional<std::uint64_t> output_bytes;
};

}  // namespace remand
