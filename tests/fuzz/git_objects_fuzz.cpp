// Objects that the workload wrote. The input is read as a commit, a tree, a loose object, a pack and a pack's index.
// No fuzzer guesses zlib's checksum, so it is also cut at each "~" into the objects of a pack that is made here: a byte
// for the type, one that names the base of a delta, and the content.
#include <zlib.h>

#include "base/digest.hpp"
#include "fuzz.hpp"
#include "git/pack.hpp"

namespace remand {

using namespace git;

namespace {

ReadAt reader_of(std::string_view file) {
  return [file](std::uint64_t offset, std::size_t length) {
    return std::string(file.substr(std::min<std::uint64_t>(offset, file.size()), length));
  };
}

std::string deflated(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string out(size, '\0');
  compress2(reinterpret_cast<Bytef*>(out.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), 1);
  return out.substr(0, size);
}

void check_texts(std::string_view input) {
  const Commit commit = parse_commit(input);
  expect(commit.tree.empty() || is_object_id(commit.tree), "a commit's tree is an id");
  for (const auto& parent : commit.parents) expect(is_object_id(parent), "a parent is an id");
  for (const std::size_t digits : {40, 64}) {
    for (const TreeEntry& entry : parse_tree(input, digits))
      expect(entry.id.size() == digits && is_object_id(entry.id), "an entry of a tree has a whole id");
  }
}

void check_loose(std::string_view input) {
  const auto read = [&](std::string_view id, std::string_view file) {
    return read_loose_object(id, [&](const Sink& sink) {
      for (std::size_t at = 0, step = 1 + input.size() % 50; at < file.size(); at += step) sink(file.substr(at, step));
    });
  };
  expect(!read(std::string(40, '0'), input), "no object has an id that is not its own");
  const std::string whole = cat("blob ", input.size(), '\0', input);
  const std::string file = deflated(whole);
  const auto object = read(sha256_hex(whole), file);
  expect(object && object->data == input && has_id(*object, sha256_hex(whole)), "a loose object reads back");
  expect(!read(sha256_hex(whole), file.substr(0, file.size() - 1)), "one that is cut short does not");
}

std::string id_of(char number) { return std::string(20, number); }

void check_pack(std::string_view file, const PackIndex& index, const std::map<std::uint64_t, std::string_view>& plain) {
  Pack pack(reader_of(file), index);
  for (const auto& [id, offset] : index) {
    std::uint64_t budget = 64 * kibibyte;
    const auto object = pack.read(offset, budget);
    expect(budget <= 64 * kibibyte, "the budget only falls");
    expect(!object || object->is_cut ||
               (contains({"commit", "tree", "blob", "tag"}, object->type) && object->data.size() <= largest_object),
           "a whole object has a type, and is bounded");
    expect(!plain.contains(offset) || (object && object->data == plain.at(offset)), "a packed object reads back");
  }
}

void check_made_pack(std::string_view input) {
  std::string file = "PACK00000000";
  PackIndex index;
  std::map<std::uint64_t, std::string_view> plain;
  for (const auto piece : split(input.substr(0, 2000), '~')) {
    if (piece.size() < 2 || index.size() == 8) continue;
    const int type = piece[0] & 7;
    const std::string_view content = piece.substr(2);
    const std::uint64_t offset = file.size();
    index[to_hex(id_of(static_cast<char>('0' + index.size())))] = offset;
    append(file, static_cast<char>(128 | type << 4 | (content.size() & 15)), static_cast<char>(content.size() >> 4));
    if (const auto base = index.find(to_hex(id_of(piece[1]))); type == 6)
      file += base != index.end() ? static_cast<char>(offset - base->second) : piece[1];
    if (type == 7) file += id_of(piece[1]);
    if (type >= 1 && type <= 4) plain[offset] = content;
    file += deflated(content);
  }
  check_pack(file, index, plain);
}

void check_index(std::string_view input) {
  // Only the last of the table's 256 counts is read.
  const std::string file = cat(std::string_view("\377tOc\0\0\0\2", 8), std::string(1020, '\0'), input);
  const auto of_zeros = find_in_pack_index(reader_of(file), std::string(40, '0'));
  const auto index = read_pack_index(reader_of(file), 40, 100);
  if (!index) return;
  expect(index->size() <= 100 && (!of_zeros || index->at(std::string(40, '0')) == of_zeros), "both readers agree");
  check_pack(input, *index, {});
}

}  // namespace

void fuzz(std::string_view input) {
  check_texts(input);
  check_loose(input);
  check_pack(input, {{to_hex(id_of('0')), 0}}, {});
  check_made_pack(input);
  check_index(input);
}

}  // namespace remand
