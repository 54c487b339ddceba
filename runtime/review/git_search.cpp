#include "review/git_search.hpp"

#include "review/new_objects.hpp"

namespace remand {

std::vector<std::size_t> find_in_git_objects(const ChangeSet& set, const std::function<bool(std::string_view)>& test) {
  const TreeView view(set);
  const GitPaths paths(view);
  std::set<std::size_t> found;
  for (const Repository& repository : list_repositories(view, paths)) {
    Strings ids;
    NewObjects objects = read_new_objects(view, repository, [&](const std::string& id, const git::Object& object) {
      if (test(object.data)) ids.push_back(id);
    });
    for (const auto& id : ids) found.insert(set.index_of(*objects.files[id]));
  }
  return {found.begin(), found.end()};
}

}  // namespace remand
