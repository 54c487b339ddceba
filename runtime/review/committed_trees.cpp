#include "review/committed_trees.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/path.hpp"

namespace remand {

std::optional<std::string> CommittedTrees::tree_of(const std::string& commit) {
  const auto object = store_.read(commit);
  return object && object->type == "commit" ? std::optional(git::parse_commit(object->data).tree) : std::nullopt;
}

const CommittedTrees::Listing* CommittedTrees::listing_of(const std::string& tree) {
  if (const auto known = listings_.find(tree); known != listings_.end()) return &known->second;
  const auto object = tree.empty() ? git::Object{"tree"} : store_.read(tree);
  if (!object || object->type != "tree") return nullptr;
  Listing listing;
  for (const git::TreeEntry& entry : git::parse_tree(object->data, tree.size())) {
    // Git would check out the one and show the other.
    if (names_left_ == 0 || !listing.emplace(entry.name, entry).second) return nullptr;
    --names_left_;
  }
  return &listings_.emplace(tree, std::move(listing)).first->second;
}

std::optional<std::vector<TrackedFile>> CommittedTrees::changes_of(const git::Commit& commit) {
  // A folder's tree in the commit, and then in each parent.
  std::vector<std::pair<std::string, Strings>> waiting{{"", {commit.tree}}};
  for (const std::string& parent : commit.parents) {
    const auto tree = tree_of(parent);
    if (!tree) return std::nullopt;
    waiting[0].second.push_back(*tree);
  }
  if (commit.parents.empty()) waiting[0].second.emplace_back();

  std::vector<TrackedFile> changes;
  while (!waiting.empty()) {
    const auto [folder, trees] = std::move(waiting.back());
    waiting.pop_back();
    std::vector<const Listing*> listings;
    std::set<std::string_view> names;
    for (const std::string& tree : trees) {
      const Listing* listing = listings.emplace_back(listing_of(tree));
      if (listing == nullptr || folder.size() > PATH_MAX) return std::nullopt;
      // Long paths weigh more.
      names_left_ = left_of(names_left_, 1 + listing->size() * trees.size() * (1 + folder.size() / 128) / 2);
      if (names_left_ == 0) return std::nullopt;
      for (const auto& [name, entry] : *listing) names.insert(name);
    }
    for (const std::string_view name : names) {
      for (const bool as_tree : {false, true}) {
        Strings ids;
        std::vector<std::pair<std::string_view, std::uint32_t>> versions;
        for (const Listing* listing : listings) {
          const auto found = listing->find(name);
          const bool is_there = found != listing->end() && found->second.is_tree() == as_tree;
          versions.emplace_back(is_there ? std::string_view(found->second.id) : "", is_there ? found->second.mode : 0);
        }
        if (std::count(versions.begin(), versions.end(), versions[0]) > 1) continue;
        for (const auto& [id, mode] : versions) ids.emplace_back(id);
        if (as_tree) waiting.emplace_back(join_path(folder, name), ids);
        if (!as_tree) changes.push_back({join_path(folder, name), ids[0], versions[0].second});
      }
    }
  }
  return changes;
}

std::string CommittedTrees::tree_of_head(const std::string& head_path) {
  return tree_of(commit_at_head(view_, repository_, head_path, Side::after)).value_or("");
}

bool CommittedTrees::holds(const std::string& tree, const TrackedFile& file) {
  git::TreeEntry entry{.id = tree};
  for (const std::string_view name : split(file.path, '/')) {
    const Listing* listing = listing_of(entry.id);
    if (listing == nullptr || !listing->contains(name)) return file.id.empty();
    entry = listing->find(name)->second;
  }
  return entry.id == file.id && entry.mode == file.mode;
}

}  // namespace remand
