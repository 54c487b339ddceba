#include "policy/rule_index.hpp"

#include <algorithm>

namespace remand {
namespace {

using Test = Condition::Test;

struct Literal {
  enum class Part : std::uint8_t { whole, start, end };

  std::uint32_t slot;
  Part part;
  std::string_view text;

  // NOLINTNEXTLINE(modernize-use-nullptr): the compiler's own comparison with zero
  auto operator<=>(const Literal&) const = default;
};

// A condition holds only for a value that has one of these. Empty when there is no such list.
std::vector<Literal> literals_of(const Condition& condition, Literal::Part of_globs) {
  std::vector<Literal> literals;
  if (condition.is_negated) return literals;
  for (const std::string& text : condition.texts) literals.push_back({condition.slot, Literal::Part::whole, text});
  // Every one of these must be there, and the last tends to be the rarest.
  if (condition.test == Test::contains_all || condition.test == Test::starts_with)
    literals.erase(literals.begin(), literals.end() - 1);
  for (const std::string_view glob : condition.globs) {
    constexpr std::string_view special = "*?[]\\";
    const bool is_start = of_globs == Literal::Part::start;
    std::string_view text =
        is_start ? glob.substr(0, glob.find_first_of(special)) : glob.substr(glob.find_last_of(special) + 1);
    // "a/**" matches "a", and "**/b" matches "b".
    if (condition.is_path && is_start && text.ends_with('/')) text.remove_suffix(1);
    if (condition.is_path && !is_start && text.starts_with('/')) text.remove_prefix(1);
    if (text.empty()) return {};
    literals.push_back({condition.slot, of_globs, text});
  }
  return literals;
}

template <class Visit>
void for_each_choice(const std::vector<Condition>& conditions, Visit visit) {
  for (const Condition& condition : conditions) {
    visit(condition, literals_of(condition, Literal::Part::start));
    if (!condition.globs.empty()) visit(condition, literals_of(condition, Literal::Part::end));
  }
}

}  // namespace

RuleIndex::RuleIndex(std::span<const Entry> rules) {
  std::map<Literal, std::size_t> uses;
  for (const Entry& rule : rules) {
    for_each_choice(*rule.conditions, [&](const Condition&, const std::vector<Literal>& literals) {
      for (const Literal& literal : literals) ++uses[literal];
    });
  }
  for (const Entry& rule : rules) {
    if (const auto range = range_of(*rule.conditions)) {
      ranges_.resize(std::max<std::size_t>(ranges_.size(), rule.number + 1));
      ranges_[rule.number] = range;
    }
    const Condition* chosen = nullptr;
    std::vector<Literal> rarest;
    std::size_t fewest = SIZE_MAX;
    for_each_choice(*rule.conditions, [&](const Condition& condition, const std::vector<Literal>& literals) {
      std::size_t count = 0;
      for (const Literal& literal : literals) count = std::max(count, uses[literal]);
      if (literals.empty() || count >= fewest) return;
      fewest = count;
      chosen = &condition;
      rarest = literals;
    });
    if (chosen == nullptr) {
      unfiled_.push_back(rule.number);
      continue;
    }
    Shelf& shelf = shelves_[chosen->slot];
    shelf.all.push_back(rule.number);
    if (chosen->test != Condition::Test::one_of) shelf.for_lists.push_back(rule.number);
    for (const auto& [slot, part, text] : rarest) {
      Table& table = part == Literal::Part::whole
                         ? shelf.whole
                         : (part == Literal::Part::start ? shelf.starts : shelf.ends)[text.size()];
      table[text].push_back(rule.number);
    }
  }
}

// Of the first field that is compared with an amount.
std::optional<RuleIndex::Range> RuleIndex::range_of(const std::vector<Condition>& conditions) {
  std::optional<Range> range;
  for (const Condition& condition : conditions) {
    if (condition.test != Test::below && condition.test != Test::above) continue;
    if (!range) range = Range{condition.slot, condition.measure};
    if (range->slot != condition.slot || range->measure != condition.measure) continue;
    ((condition.test == Test::below) != condition.is_negated ? range->most : range->least) = condition.bound;
  }
  return range;
}

void RuleIndex::drop_out_of_range(std::span<const Operand> operands, Numbers& found) const {
  const Range* parsed_for = nullptr;
  std::optional<Amount> amount;
  std::erase_if(found, [&](std::uint32_t number) {
    const Range* range = number < ranges_.size() && ranges_[number] ? &*ranges_[number] : nullptr;
    if (range == nullptr) return false;
    if (parsed_for == nullptr || parsed_for->slot != range->slot || parsed_for->measure != range->measure) {
      const Value* value = operands[range->slot].value;
      const bool is_one = value != nullptr && value->shape != Value::Shape::object && value->items.size() == 1;
      amount = is_one ? parse_amount(value->items[0], range->measure) : std::nullopt;
      parsed_for = range;
    }
    return amount && (*amount < range->least || *amount > range->most);
  });
}

void RuleIndex::Shelf::look_up(std::string_view text, Numbers& found) const {
  const auto take = [&](const Table& table, std::string_view key) {
    const auto filed = table.find(key);
    if (filed != table.end()) found.insert(found.end(), filed->second.begin(), filed->second.end());
  };
  take(whole, text);
  for (const auto& [length, table] : starts) {
    if (length <= text.size()) take(table, text.substr(0, length));
  }
  for (const auto& [length, table] : ends) {
    if (length <= text.size()) take(table, text.substr(text.size() - length));
  }
}

std::vector<std::uint32_t> RuleIndex::candidates(std::span<const Operand> operands) const {
  Numbers found = unfiled_;
  for (const auto& [slot, shelf] : shelves_) {
    const Value* value = operands[slot].value;
    // These rules may need the field that is missing. A path glob, too, reads only up to a NUL.
    if (value == nullptr || value->shape == Value::Shape::object ||
        std::any_of(value->items.begin(), value->items.end(),
                    [](const auto& item) { return item.find('\0') != std::string::npos; })) {
      found.insert(found.end(), shelf.all.begin(), shelf.all.end());
      continue;
    }
    if (value->is_single()) found.insert(found.end(), shelf.for_lists.begin(), shelf.for_lists.end());
    for (const std::string& item : value->items) shelf.look_up(item, found);
    if (!value->alias.empty()) shelf.look_up(value->alias, found);
  }
  drop_out_of_range(operands, found);
  if (!std::is_sorted(found.begin(), found.end())) std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace remand
