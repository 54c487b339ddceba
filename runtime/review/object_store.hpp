// A repository's objects by id, the host's among them. Alternates are not followed.
#pragma once

#include <list>

#include "git/pack.hpp"
#include "review/git_refs.hpp"

namespace remand {

// A regular file as it is on that side. It reads as empty when there is none.
git::ReadAt reader_at(const TreeView& view, std::uint32_t root, const std::string& path, Side side);

class ObjectStore {
 public:
  ObjectStore(const TreeView& view, const Repository& repository, Side side)
      : view_(view), repository_(repository), side_(side) {}

  bool has(const std::string& id);
  // Nothing when it is missing or damaged, or when too much has been read.
  std::optional<git::Object> read(const std::string& id);

 private:
  struct Packed {
    git::ReadAt index;
    git::Pack pack;
  };

  std::string loose_path(const std::string& id) const;
  std::list<Packed>& packs(std::size_t id_digits);

  const TreeView& view_;
  const Repository& repository_;
  Side side_;
  std::optional<std::list<Packed>> packs_;
  std::uint64_t budget_ = 128 * mebibyte;
};

}  // namespace remand
