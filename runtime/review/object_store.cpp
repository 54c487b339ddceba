#include "review/object_store.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "base/path.hpp"
#include "review/new_objects.hpp"

namespace remand {

git::ReadAt reader_at(const TreeView& view, std::uint32_t root, const std::string& path, Side side) {
  if (!S_ISREG(view.mode_at(root, path, side))) return [](std::uint64_t, std::size_t) { return std::string(); };
  if (const Entry* entry = side == Side::now ? nullptr : view.entry_at(root, path))
    return reader_of(view.set(), state_on(side, *entry));
  const auto file = std::make_shared<Fd>(view.host(root).try_open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  return [file](std::uint64_t offset, std::size_t length) {
    std::string bytes(*file && offset < INT64_MAX / 2 ? length : 0, '\0');
    bytes.resize(read_at(*file, bytes, offset, "a pack of git's"));
    return bytes;
  };
}

std::string ObjectStore::loose_path(const std::string& id) const {
  return repository_.path_of(cat("objects/", id.substr(0, 2), '/', id.substr(2)));
}

std::list<ObjectStore::Packed>& ObjectStore::packs(std::size_t id_digits) {
  // Each of the host's takes two descriptors.
  constexpr std::size_t most_kept_open = 128;
  constexpr std::size_t most_changed = 512;
  if (packs_) return *packs_;
  packs_.emplace();
  const std::uint32_t root = repository_.root;
  const std::string folder = repository_.path_of("objects/pack");
  std::size_t changed = 0;
  std::set<std::string> paths;
  for (const DirEntry& entry : view_.host(root).try_child(folder).list()) paths.insert(join_path(folder, entry.name));
  for (const Entry& entry : view_.entries_within(root, folder)) paths.insert(entry.path);
  for (const std::string& path : paths) {
    // The workload could add any number.
    if (!path.ends_with(".pack") || !S_ISREG(view_.mode_at(root, path, side_)) ||
        (view_.entry_at(root, path) != nullptr && ++changed > most_changed))
      continue;
    const auto reader = [&](const std::string& file) -> git::ReadAt {
      if (packs_->size() < most_kept_open) return reader_at(view_, root, file, side_);
      return [this, root, file](std::uint64_t offset, std::size_t length) {
        return reader_at(view_, root, file, side_)(offset, length);
      };
    };
    const git::ReadAt index = reader(path.substr(0, path.rfind('.')) + ".idx");
    const auto find = [index](std::string_view id) { return git::find_in_pack_index(index, id); };
    packs_->push_back({index, git::Pack(reader(path), id_digits, find)});
  }
  return *packs_;
}

bool ObjectStore::has(const std::string& id) {
  const auto lists = [&](const Packed& packed) { return git::find_in_pack_index(packed.index, id).has_value(); };
  const auto& all = packs(id.size());
  return std::any_of(all.begin(), all.end(), lists) || S_ISREG(view_.mode_at(repository_.root, loose_path(id), side_));
}

std::optional<git::Object> ObjectStore::read(const std::string& id) {
  if (budget_ == 0 || !git::is_object_id(id)) return std::nullopt;
  if (const auto file = view_.read(repository_.root, loose_path(id), side_, mebibyte)) {
    auto object = git::read_loose_object(id, [&](const git::Sink& sink) { sink(*file); });
    // A damaged one may have taken as long as any.
    budget_ = left_of(budget_, object ? object->data.size() : git::largest_object);
    return object && !object->is_cut ? std::move(object) : std::nullopt;
  }
  for (Packed& packed : packs(id.size())) {
    const auto offset = git::find_in_pack_index(packed.index, id);
    auto object = offset ? packed.pack.read(*offset, budget_) : std::nullopt;
    if (object && !object->is_cut && git::has_id(*object, id)) return object;
  }
  return std::nullopt;
}

}  // namespace remand
