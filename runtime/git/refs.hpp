// The file packed-refs.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace remand::git {

inline constexpr std::size_t largest_packed_refs = std::size_t{256} << 20;

// Object ids, by the ref's full name.
using Refs = std::map<std::string, std::string, std::less<>>;

Refs parse_packed_refs(std::string_view text);
// All other lines stay as they are.
std::string without_packed_ref(std::string_view text, std::string_view name);
// Empty when it is not there.
std::string value_of(const Refs& refs, std::string_view name);

}  // namespace remand::git
