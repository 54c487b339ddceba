// Really trying what a sandbox needs of the kernel, each time in a child that is thrown away.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace remand {

// In the order in which they are tried. Each needs those before it.
enum class Need : std::uint8_t { system_calls, user_namespace, id_map, namespaces, network, mounts, proc, seccomp };
inline constexpr std::size_t need_count = 8;

// As `doctor --json` names it.
std::string_view name_of(Need need);

struct FailedTrial {
  Need need;
  int error;
};

// The first need that the host does not meet.
std::optional<FailedTrial> try_needs();

}  // namespace remand
