#include "review/renames.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/path.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

using Candidates = std::vector<Change*>;

// Beyond these, only exact renames are found, so a hostile change set cannot make this slow.
constexpr std::uint64_t largest_compared_file = mebibyte;
constexpr std::uint64_t most_bytes_compared = 256 * mebibyte;
constexpr std::size_t most_pairs_compared = 250'000;

const FileState& state_of(const Change& change) {
  return change.kind == Change::Kind::deleted ? change.before() : change.after();
}

Candidates candidates(std::vector<Change>& changes, Change::Kind kind) {
  Candidates found;
  for (auto& change : changes) {
    const bool is_free = change.entry != nullptr && change.kind == kind && change.flags.empty() && !change.is_git_data;
    if (is_free && state_of(change).has_content()) found.push_back(&change);
  }
  return found;
}

void link(Change& deleted, Change& added) {
  added.kind = Change::Kind::renamed;
  added.source = std::exchange(deleted.entry, nullptr);
}

enum class Names : std::uint8_t { same, any };

void pair_equal(std::vector<Change>& changes, Names names) {
  using Key = std::tuple<std::uint32_t, bool, std::uint64_t, Digest, std::string_view>;
  const auto key_of = [&](const Change& change) {
    const FileState& state = state_of(change);
    return Key{change.entry->root, state.is_file(), state.content.size, state.content.digest,
               names == Names::same ? name_of(change.entry->path) : std::string_view()};
  };
  std::multimap<Key, Change*> gone;
  for (Change* deleted : candidates(changes, Change::Kind::deleted)) gone.emplace(key_of(*deleted), deleted);
  if (gone.empty()) return;
  for (Change* added : candidates(changes, Change::Kind::added)) {
    // Two empty files have nothing in common but a name.
    if (names == Names::any && added->after().content.size == 0) continue;
    const Key key = key_of(*added);
    const auto match = gone.lower_bound(key);
    if (match == gone.end() || match->first != key) continue;
    link(*match->second, *added);
    gone.erase(match);
  }
}

// The hash and length of each line, sorted.
using Lines = std::vector<std::pair<std::size_t, std::size_t>>;

Lines lines_of(const ChangeSet& set, const Change& change) {
  const std::string text = set.contents.load(state_of(change).content);
  Lines lines;
  for (const auto line : split(text, '\n')) lines.emplace_back(std::hash<std::string_view>{}(line), line.size() + 1);
  std::sort(lines.begin(), lines.end());
  return lines;
}

std::size_t shared_bytes(const Lines& first, const Lines& second) {
  Lines shared;
  std::set_intersection(first.begin(), first.end(), second.begin(), second.end(), std::back_inserter(shared));
  std::size_t bytes = 0;
  for (const auto& line : shared) bytes += line.second;
  return bytes;
}

void pair_similar(const ChangeSet& set, std::vector<Change>& changes) {
  const auto size_of = [](const Change* change) { return state_of(*change).content.size; };
  const auto is_unfit = [&](const Change* change) {
    return !state_of(*change).is_file() || size_of(change) == 0 || size_of(change) > largest_compared_file;
  };
  Candidates gone = candidates(changes, Change::Kind::deleted);
  Candidates come = candidates(changes, Change::Kind::added);
  std::erase_if(gone, is_unfit);
  std::erase_if(come, is_unfit);
  std::uint64_t bytes = 0;
  for (const Change* deleted : gone) bytes += size_of(deleted) * come.size();
  for (const Change* added : come) bytes += size_of(added) * gone.size();
  if (bytes == 0 || bytes > most_bytes_compared || gone.size() * come.size() > most_pairs_compared) return;

  std::vector<Lines> gone_lines;
  for (const Change* deleted : gone) gone_lines.push_back(lines_of(set, *deleted));
  std::vector<std::tuple<std::uint64_t, Change*, Change*>> pairs;
  for (Change* added : come) {
    const Lines lines = lines_of(set, *added);
    for (std::size_t at = 0; at < gone.size(); ++at) {
      const std::uint64_t percent =
          100 * shared_bytes(gone_lines[at], lines) / (std::max(size_of(gone[at]), size_of(added)) + 1);
      if (percent >= 50 && gone[at]->entry->root == added->entry->root)
        pairs.emplace_back(100 - percent, gone[at], added);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  for (const auto& [distance, deleted, added] : pairs) {
    if (deleted->entry != nullptr && added->source == nullptr) link(*deleted, *added);
  }
}

}  // namespace

void pair_renames(const ChangeSet& set, std::vector<Change>& changes) {
  pair_equal(changes, Names::same);
  pair_equal(changes, Names::any);
  pair_similar(set, changes);
  std::erase_if(changes, [](const Change& change) { return change.entry == nullptr; });
}

}  // namespace remand
