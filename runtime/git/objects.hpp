// Git's objects, read from bytes that the workload wrote. The launcher cannot afford to load libgit2,
// which could only read them from a repository on disk.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "base/units.hpp"

namespace remand::git {

inline constexpr std::uint64_t largest_object = 8 * mebibyte;

struct Object {
  // commit, tree, blob or tag.
  std::string type;
  std::string data;
  // Beyond `largest_object`, so `data` is not all of it.
  bool is_cut = false;
};

// Ids are lower-case hex, of SHA-1 or SHA-256.
bool is_object_id(std::string_view text);
bool has_id(const Object& object, std::string_view id);
// By the same hash as the other id.
std::string id_like(std::string_view other, const Object& object);

using Sink = std::function<void(std::string_view)>;
// `source` gives its argument the file in pieces. Nothing unless it is the object with that id.
std::optional<Object> read_loose_object(std::string_view id, const std::function<void(const Sink&)>& source);

// Inflates a zlib stream that arrives in pieces.
class Inflater {
 public:
  Inflater();
  Inflater(const Inflater&) = delete;
  ~Inflater();
  // False once the stream has ended or proved to be damaged.
  bool add(std::string_view bytes, const Sink& sink);
  bool has_ended() const { return has_ended_; }

 private:
  struct Stream;
  Stream* stream_;
  bool has_ended_ = false;
};

struct Commit {
  std::string tree;
  Strings parents;
  // "Name <address>"
  std::string author;
  std::int64_t seconds = 0;
  std::string message;
};
Commit parse_commit(std::string_view data);

struct TreeEntry {
  std::uint32_t mode = 0;
  std::string name;
  std::string id;

  bool is_tree() const { return (mode & 0170000) == 0040000; }
};
// Stops at the first entry that is malformed.
std::vector<TreeEntry> parse_tree(std::string_view data, std::size_t id_digits);

}  // namespace remand::git
