// The kernel's "name value" files, in /proc and in a cgroup.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

namespace remand {

// The number after `label` at the start of a line. Zero when there is no such line.
inline std::uint64_t field_of(std::string_view text, std::string_view label) {
  std::size_t at = text.find(label);
  while (at != std::string_view::npos && at != 0 && text[at - 1] != '\n') at = text.find(label, at + 1);
  if (at != std::string_view::npos) at = text.find_first_not_of(" \t", at + label.size());
  std::uint64_t value = 0;
  if (at != std::string_view::npos) std::from_chars(text.data() + at, text.data() + text.size(), value);
  return value;
}

}  // namespace remand
