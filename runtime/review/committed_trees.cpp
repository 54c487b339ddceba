#include "review/committed_trees.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/path.hpp"
#include "git/refs.hpp"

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

std::optional<std::vector<PathAndId>> CommittedTrees::changes_of(const git::Commit& commit) {
  // A folder's tree in the commit, and then in each parent.
  std::vector<std::pair<std::string, Strings>> waiting{{"", {commit.tree}}};
  for (const std::string& parent : commit.parents) {
    const auto tree = tree_of(parent);
    if (!tree) return std::nullopt;
    waiting[0].second.push_back(*tree);
  }
  if (commit.parents.empty()) waiting[0].second.emplace_back();

  std::vector<PathAndId> changes;
  while (!waiting.empty()) {
    const auto [folder, trees] = std::move(waiting.back());
    waiting.pop_back();
    std::vector<const Listing*> listings;
    std::set<std::string_view> names;
    for (const std::string& tree : trees) {
      const Listing* listing = listings.emplace_back(listing_of(tree));
      if (listing == nullptr || folder.size() > PATH_MAX) return std::nullopt;
      for (const auto& [name, entry] : *listing) names.insert(name);
    }
    // Long paths weigh more.
    names_left_ = left_of(names_left_, names.size() * trees.size() * (1 + folder.size() / 128));
    if (names_left_ == 0) return std::nullopt;
    for (const std::string_view name : names) {
      for (const bool as_tree : {false, true}) {
        Strings ids;
        for (const Listing* listing : listings) {
          const auto found = listing->find(name);
          ids.push_back(found != listing->end() && found->second.is_tree == as_tree ? found->second.id : "");
        }
        if (std::count(ids.begin(), ids.end(), ids[0]) > 1) continue;
        if (as_tree) waiting.emplace_back(join_path(folder, name), ids);
        if (!as_tree) changes.push_back({join_path(folder, name), ids[0]});
      }
    }
  }
  return changes;
}

std::string CommittedTrees::tree_of_head(const std::string& head_path) {
  const auto text_of = [&](const std::string& path, std::uint64_t limit) {
    return view_.read(repository_.root, path, Side::after, limit).value_or("");
  };
  std::string value(trim(text_of(head_path, PATH_MAX)));
  if (value.starts_with("ref: ") && is_plain_relative(value.substr(5))) {
    const std::string name = value.substr(5);
    value = trim(text_of(repository_.path_of(name), PATH_MAX));
    if (value.empty())
      value = git::value_of(
          git::parse_packed_refs(text_of(repository_.path_of("packed-refs"), git::largest_packed_refs)), name);
  }
  return tree_of(value).value_or("");
}

std::string CommittedTrees::id_at(std::string tree, std::string_view path) {
  for (const std::string_view name : split(path, '/')) {
    const Listing* listing = listing_of(tree);
    if (listing == nullptr || !listing->contains(name)) return "";
    tree = listing->find(name)->second.id;
  }
  return tree;
}

}  // namespace remand
