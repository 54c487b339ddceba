#include "git/index.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "git/reader.hpp"

namespace remand::git {
namespace {

std::optional<IndexEntry> read_entry(Reader& reader, std::uint32_t version, std::size_t id_size,
                                     std::string_view previous) {
  constexpr std::uint32_t has_extended_flags = 0x4000;
  constexpr std::uint32_t stage_mask = 0x3000;
  constexpr std::uint32_t is_intent_to_add = 0x2000;
  constexpr std::size_t length_mask = 0xfff;
  const std::size_t left_at_start = reader.left();
  IndexEntry entry{};
  entry.changed_seconds = reader.number();
  reader.take(16);  // the rest of ctime, mtime, device
  entry.inode = reader.number();
  entry.staged = reader.take(4);
  entry.mode = Reader(entry.staged).number();
  reader.take(12);  // owner, group, size
  const std::string_view id = reader.take(id_size);
  entry.staged += id;
  entry.id = id;
  const std::uint32_t flags = reader.number(2);
  const std::uint32_t extended = (flags & has_extended_flags) != 0 ? reader.number(2) : 0;
  append(entry.staged, flags, ' ', extended);
  entry.is_unmerged = (flags & stage_mask) != 0;
  entry.is_only_intended = (extended & is_intent_to_add) != 0;
  if (version == 4) {
    const std::uint32_t cut = reader.varint();
    if (cut > previous.size()) return std::nullopt;
    entry.path = cat(previous.substr(0, previous.size() - cut), reader.terminated());
  } else {
    entry.path = reader.terminated();
    reader.take((8 - (left_at_start - reader.left()) % 8) % 8);
  }
  // The bound also stops prefix compression from making a small file a huge index.
  if (reader.failed() || entry.path.size() >= length_mask || entry.path.size() != (flags & length_mask))
    return std::nullopt;
  return entry;
}

std::optional<Index> parse_with(std::string_view bytes, std::size_t id_size) {
  Reader reader(bytes);
  if (reader.take(4) != "DIRC") return std::nullopt;
  const std::uint32_t version = reader.number();
  if (version < 2 || version > 4) return std::nullopt;
  Index index;
  for (std::uint32_t count = reader.number(); count > 0; --count) {
    auto entry =
        read_entry(reader, version, id_size, index.entries.empty() ? std::string_view() : index.entries.back().path);
    if (!entry) return std::nullopt;
    index.entries.push_back(std::move(*entry));
  }
  while (!reader.failed() && reader.left() > id_size) {
    const auto signature = reader.take(4);
    const auto data = reader.take(reader.number());
    // The first record is the top folder's: an empty name, then a count that staging sets to -1.
    if (signature == "TREE") index.matches_a_tree = data.size() > 1 && data[1] != '-';
    if (signature[0] < 'A' || signature[0] > 'Z') append(index.required_extensions, signature, data);
  }
  if (reader.failed() || reader.left() != id_size) return std::nullopt;
  return index;
}

}  // namespace

std::optional<Index> parse_index(std::string_view bytes) {
  auto index = parse_with(bytes, 20);
  return index ? std::move(index) : parse_with(bytes, 32);
}

bool stage_the_same(std::string_view first, std::string_view second) {
  const auto a = parse_index(first);
  const auto b = parse_index(second);
  return a && b && a->required_extensions == b->required_extensions &&
         std::equal(a->entries.begin(), a->entries.end(), b->entries.begin(), b->entries.end(),
                    [](const auto& x, const auto& y) { return x.path == y.path && x.staged == y.staged; });
}

}  // namespace remand::git
