#include "store/trash.hpp"

#include <sys/file.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

constexpr std::string_view trash_folder_name = "trash";

}  // namespace

bool move_layers_to_trash(const SandboxFolder& folder) {
  const std::string trash = join_path(parent_of(parent_of(folder.path)), trash_folder_name);
  // A live sandbox may stop again before its last layers have gone.
  const std::string place = cat(trash, '/', folder.id, '.', wall_clock_ns());
  const auto move = [&] { return ::renameat(folder.dir.number(), layers_folder_name, AT_FDCWD, place.c_str()) == 0; };
  return move() || (folder.dir.status_of(layers_folder_name) && ::mkdir(trash.c_str(), 0700) == 0 && move());
}

void empty_trash(const Store& store) noexcept try {
  const Dir trash = Dir::try_open(join_path(store.path(), trash_folder_name));
  for (const DirEntry& entry : trash.list()) {
    const Dir layers = trash.try_child(entry.name);
    try {
      if (layers && ::flock(layers.number(), LOCK_EX | LOCK_NB) == 0) trash.remove_tree(entry.name);
    } catch (const Error&) {
      // The others need not stay for its sake.
      continue;
    }
  }
} catch (const std::exception&) {
  return;
}

}  // namespace remand
