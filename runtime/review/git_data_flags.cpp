#include "review/git_data_flags.hpp"

#include <algorithm>

#include "review/new_objects.hpp"
#include "review/object_store.hpp"

namespace remand {
namespace {

// For a file that is deleted.
bool takes_objects_away(const TreeView& view, const Repository& repository, const Entry& entry, ObjectStore& kept) {
  const std::string_view inner = repository.inner_of(entry);
  if (const auto id = loose_object_id(inner)) return !kept.has(*id);
  if (!inner.ends_with(".pack") && !inner.ends_with(".idx")) return false;
  const std::string listing = cat(inner.substr(0, inner.rfind('.')), ".idx");
  const auto digits = pack_index_digits(listing);
  if (!digits) return false;
  const auto index = git::read_pack_index(reader_at(view, entry.root, repository.path_of(listing), Side::before),
                                          *digits, most_packed_objects);
  return !index ||
         !std::all_of(index->begin(), index->end(), [&](const auto& listed) { return kept.has(listed.first); });
}

}  // namespace

std::vector<std::pair<const Entry*, Flag>> flag_git_data(const TreeView& view, const Repository& repository) {
  const Entry* head = view.entry_at(repository.root, repository.path_of("HEAD"));
  if (head != nullptr && !head->after.exists())
    return {{head, {"git-deleted", "the repository is deleted, with its history"}}};
  if (head != nullptr && !head->before.exists()) return {};

  std::vector<std::pair<const Entry*, Flag>> flags;
  // Each is said once.
  const auto flag_first = [&](std::string rule, std::string reason, const auto& is_case) {
    const auto found = std::find_if(repository.entries.begin(), repository.entries.end(),
                                    [&](const Entry* entry) { return is_case(*entry, repository.inner_of(*entry)); });
    if (found != repository.entries.end()) flags.push_back({*found, {std::move(rule), std::move(reason)}});
  };
  ObjectStore kept(view, repository, Side::after);
  flag_first("git-deleted", "objects are deleted, and the history may need them; `git fsck` tells after an apply",
             [&](const Entry& entry, std::string_view) {
               return entry.before.is_file() && !entry.after.is_file() &&
                      takes_objects_away(view, repository, entry, kept);
             });
  flag_first("git-unread", "git believes this cache over its commits; `git commit-graph verify` checks it",
             [](const Entry& entry, std::string_view inner) {
               return entry.after.is_file() && inner.starts_with("objects/info/commit-graph");
             });
  flag_first("git-unread", "git believes this cache over its packs; `git multi-pack-index verify` checks it",
             [](const Entry& entry, std::string_view inner) {
               return entry.after.is_file() && inner.starts_with("objects/pack/multi-pack-index");
             });
  flag_first("git-unread", "refs in this format are not read, so any of them may have moved",
             [](const Entry&, std::string_view inner) { return without_worktree(inner).starts_with("reftable/"); });
  return flags;
}

}  // namespace remand
