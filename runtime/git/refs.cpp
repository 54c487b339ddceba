#include "git/refs.hpp"

#include "base/path.hpp"
#include "git/objects.hpp"

namespace remand::git {

Refs parse_packed_refs(std::string_view text) {
  Refs refs;
  for (const auto line : split(text, '\n')) {
    const auto id = line.substr(0, line.find(' '));
    const auto name = line.substr(std::min(line.size(), id.size() + 1));
    if (is_object_id(id) && name.starts_with("refs/") && is_plain_relative(name)) refs.emplace(name, id);
  }
  return refs;
}

std::string without_packed_ref(std::string_view text, std::string_view name) {
  std::string kept;
  bool is_dropped = false;
  for (const auto line : split(text, '\n')) {
    // A line with "^" gives the commit behind the tag on the line before.
    if (!line.starts_with('^')) is_dropped = line.substr(line.find(' ') + 1) == name;
    if (!is_dropped && !line.empty()) append(kept, line, '\n');
  }
  return kept;
}

std::string value_of(const Refs& refs, std::string_view name) {
  const auto found = refs.find(name);
  return found == refs.end() ? "" : found->second;
}

}  // namespace remand::git
