// The budgets as a manifest declares them. What it leaves out gets its default from the host.
#pragma once

#include <cstdint>
#include <optional>

namespace remand {

struct Budgets {
  std::optional<std::uint64_t> wall_ms;
  std::optional<std::uint64_t> cpu_ms;
  // Thousandths of a core.
  std::optional<std::uint64_t> millicpus;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::uint64_t> processes;
  std::optional<std::uint64_t> disk_bytes;
  std::optional<std::uint64_t> output_bytes;
  std::optional<std::uint64_t> upload_bytes;
  std::optional<std::uint64_t> download_bytes;
  // Through the gateway, at one time.
  std::optional<std::uint64_t> connections;
  // For a live sandbox.
  std::optional<std::uint64_t> idle_ms;
  std::optional<std::uint64_t> lifetime_ms;
  bool require_cgroup = false;
};

}  // namespace remand
