#include "review/git_refs.hpp"

#include <climits>

#include "base/path.hpp"
#include "git/refs.hpp"

namespace remand {

std::string Repository::path_of(std::string_view inner) const { return join_path(directory, inner); }

std::string_view Repository::inner_of(const Entry& entry) const { return relative_to(entry.path, directory); }

std::vector<Repository> list_repositories(const TreeView& view, const GitPaths& paths) {
  std::map<std::pair<std::uint32_t, std::string_view>, std::vector<const Entry*>> grouped;
  for (const Entry& entry : view.set().entries) {
    const auto located = paths.locate_innermost(entry);
    if (located && !located->inner.empty()) grouped[{entry.root, located->directory}].push_back(&entry);
  }
  std::vector<Repository> repositories;
  repositories.reserve(grouped.size());
  for (auto& [place, entries] : grouped)
    repositories.push_back({place.first, std::string(place.second), std::move(entries)});
  return repositories;
}

bool is_ref_path(std::string_view inner) {
  const auto own = without_worktree(inner);
  return own == "HEAD" || (own.starts_with("refs/") && !own.ends_with(".lock"));
}

std::vector<RefMove> list_ref_moves(const TreeView& view, const Repository& repository) {
  const auto packed_on = [&](Side side) {
    return git::parse_packed_refs(
        view.read(repository.root, repository.path_of("packed-refs"), side, git::largest_packed_refs).value_or(""));
  };
  std::map<std::string, const Entry*> names;
  for (const Entry* entry : repository.entries) {
    if (is_ref_path(repository.inner_of(*entry)) && (entry->before.is_file() || entry->after.is_file()))
      names.emplace(repository.inner_of(*entry), entry);
  }
  const bool repacks = view.entry_at(repository.root, repository.path_of("packed-refs")) != nullptr;
  if (names.empty() && !repacks) return {};
  const git::Refs before = packed_on(Side::before);
  const git::Refs after = repacks ? packed_on(Side::after) : before;
  for (const git::Refs* refs : {&before, &after}) {
    for (const auto& [name, id] : *refs) {
      if (repacks && git::value_of(before, name) != git::value_of(after, name)) names.emplace(name, nullptr);
    }
  }

  std::vector<RefMove> moves;
  for (const auto& named : names) {
    const auto value_on = [&](Side side) {
      if (named.second == nullptr || !state_on(side, *named.second).is_file())
        return git::value_of(side == Side::before ? before : after, named.first);
      const std::string text = view.read(repository.root, named.second->path, side, 4 * kibibyte).value_or("");
      return std::string(trim(text).empty() ? "?" : trim(text));
    };
    RefMove move{named.first, value_on(Side::before), value_on(Side::after), named.second};
    // The host may have packed the ref since. A ref that is deleted, and not just packed, loses its log.
    const Entry* log = view.entry_at(repository.root, repository.path_of("logs/" + move.name));
    if (!repacks && !move.loose->after.is_file() && log != nullptr && !log->after.is_file()) move.after.clear();
    moves.push_back(std::move(move));
  }
  return moves;
}

std::string commit_at_head(const TreeView& view, const Repository& repository, const std::string& head_path,
                           Side side) {
  const auto text_of = [&](const std::string& path, std::uint64_t limit) {
    return view.read(repository.root, path, side, limit).value_or("");
  };
  std::string value(trim(text_of(head_path, PATH_MAX)));
  if (!value.starts_with("ref: ") || !is_plain_relative(value.substr(5))) return value;
  const std::string name = value.substr(5);
  value = trim(text_of(repository.path_of(name), PATH_MAX));
  if (!value.empty()) return value;
  return git::value_of(git::parse_packed_refs(text_of(repository.path_of("packed-refs"), git::largest_packed_refs)),
                       name);
}

}  // namespace remand
