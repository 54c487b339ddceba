#include "sandbox/denials.hpp"

#include <algorithm>

namespace remand {
namespace {

constexpr std::size_t most_listed = 1000;
constexpr std::size_t most_shown = 20;
constexpr std::uint64_t most_logged_repeats = 10;

}  // namespace

void Denials::add(const Denial& denial) {
  const std::string key = cat(denial.action, '\0', denial.target, '\0', denial.reason);
  if (!places_.contains(key) && distinct_.size() == most_listed) {
    ++unlisted_;
    ++unlogged_;
    return;
  }
  const auto [place, is_new] = places_.emplace(key, distinct_.size());
  if (is_new) distinct_.emplace_back();
  Counted& entry = distinct_[place->second];
  // The grant of the latest covers the earlier ones too, as when a secret has been expired for longer.
  entry.denial = denial;
  if (++entry.count > most_logged_repeats) {
    ++unlogged_;
    return;
  }
  audit_.record("deny", to_json(denial));
}

void Denials::close() {
  if (unlogged_ != 0) audit_.record("omitted", Json::object({{"denials", std::exchange(unlogged_, 0)}}));
}

Denials::Mark Denials::mark() const {
  Mark counts;
  for (const auto& entry : distinct_) counts.push_back(entry.count);
  return counts;
}

std::vector<Denials::Counted> Denials::after(const Mark& mark) const {
  std::vector<Counted> later;
  for (std::size_t at = 0; at < distinct_.size(); ++at) {
    const std::uint64_t count = distinct_[at].count - (at < mark.size() ? mark[at] : 0);
    if (count != 0) later.push_back({distinct_[at].denial, count});
  }
  return later;
}

Json Denials::list(const Mark& since) const {
  Json all = Json::array();
  for (const auto& [denial, count] : after(since)) all.push(to_json(denial).set("count", count));
  return all;
}

Strings Denials::describe_all(const Mark& since) const {
  const std::vector<Counted> listed = after(since);
  Strings lines;
  for (std::size_t at = 0; at < std::min(listed.size(), most_shown); ++at) lines.push_back(describe(listed[at].denial));
  if (listed.size() > most_shown) {
    lines.push_back(cat("and ", listed.size() - most_shown + unlisted_, " more denials; `remand audit` lists ",
                        unlisted_ == 0 ? "them" : cat("the first ", most_listed)));
  }
  return lines;
}

}  // namespace remand
