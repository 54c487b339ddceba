// An index that the workload wrote. One that stages the same as the host's is left out of the diff.
#include "fuzz.hpp"
#include "git/index.hpp"

void remand::fuzz(std::string_view input) {
  using namespace git;
  const auto index = parse_index(input);
  expect(stage_the_same(input, input) == index.has_value(), "only an index equals itself");
  if (!index || index->entries.empty()) return;
  expect(index->entries.size() <= input.size() / 62, "each entry takes its bytes");
  for (const IndexEntry& entry : index->entries)
    expect(entry.path.size() < 4095 && entry.path.find('\0') == std::string::npos, "a path is bounded and whole");

  // The first entry: times, device and inode, then the mode, the owner and size, and the object's id.
  for (std::size_t at = 0; at < 60; at += 1 + input.size() % 7) {
    std::string changed(input);
    changed[12 + at] ^= 1;
    const bool is_staged = (at >= 24 && at < 28) || at >= 40;
    expect(stage_the_same(input, changed) != is_staged, "a change to what is staged counts, and a refresh does not");
  }
}
