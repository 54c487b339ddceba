// What commits hold, by path, on the far side of a change set. A commit can delete a file or bring an old version back
// without any new content, which only a comparison with its parents shows.
#pragma once

#include "review/object_store.hpp"
#include "review/working_tree.hpp"

namespace remand {

class CommittedTrees {
 public:
  CommittedTrees(const TreeView& view, const Repository& repository)
      : view_(view), repository_(repository), store_(view, repository, Side::after) {}

  // The files in which a commit differs from each of its parents. Nothing when that cannot be worked out.
  std::optional<std::vector<TrackedFile>> changes_of(const git::Commit& commit);
  // The tree of the commit that a HEAD file leads to. Empty when there is none.
  std::string tree_of_head(const std::string& head_path);
  // For a file that is taken away, whether the tree lacks it.
  bool holds(const std::string& tree, const TrackedFile& file);

 private:
  using Listing = std::map<std::string, git::TreeEntry, std::less<>>;

  std::optional<std::string> tree_of(const std::string& commit);
  // The empty id names an empty tree. Null when it cannot be read.
  const Listing* listing_of(const std::string& tree);

  const TreeView& view_;
  const Repository& repository_;
  ObjectStore store_;
  std::map<std::string, Listing> listings_;
  // A few trees that each name the next many times would otherwise list billions of paths.
  std::size_t names_left_ = 2'000'000;
};

}  // namespace remand
