#include "git/index.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace remand::git {
namespace {

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool failed() const { return failed_; }
  std::size_t left() const { return rest_.size(); }

  std::string_view take(std::size_t count) {
    failed_ = failed_ || count > rest_.size();
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint32_t number(std::size_t width = 4) {
    std::uint32_t value = 0;
    for (const char byte : take(width)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view terminated() {
    const auto text = take(rest_.find('\0'));
    take(1);
    return text;
  }

  // The offset encoding of pack files, which version 4 uses for the length to cut from the last path.
  std::uint32_t varint() {
    std::uint32_t byte = number(1);
    std::uint32_t value = byte & 127;
    while ((byte & 128) != 0) {
      byte = number(1);
      value = (value + 1) << 7 | (byte & 127);
    }
    return value;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

std::optional<IndexEntry> read_entry(Reader& reader, std::uint32_t version, std::size_t id_size,
                                     std::string_view previous) {
  constexpr std::uint32_t has_extended_flags = 0x4000;
  constexpr std::size_t length_mask = 0xfff;
  const std::size_t left_at_start = reader.left();
  IndexEntry entry{};
  entry.changed_seconds = reader.number();
  reader.take(16);  // the rest of ctime, mtime, device
  entry.inode = reader.number();
  entry.staged = reader.take(4);
  reader.take(12);  // owner, group, size
  entry.staged += reader.take(id_size);
  const std::uint32_t flags = reader.number(2);
  append(entry.staged, flags, ' ', (flags & has_extended_flags) != 0 ? reader.number(2) : 0);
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
