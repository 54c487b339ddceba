#include "policy/dead_rules.hpp"

#include <algorithm>

namespace remand {
namespace {

using Test = Condition::Test;

bool is_range(const Condition& condition) { return condition.test == Test::below || condition.test == Test::above; }
bool is_upper_bound(const Condition& condition) { return (condition.test == Test::below) != condition.is_negated; }

bool is_finite_set(const Condition& condition) {
  return condition.test == Test::one_of && !condition.is_negated && condition.globs.empty();
}

Truth check_text(const Condition& condition, const std::string& text) {
  const Value value{.items = {text}};
  Operand operand;
  operand.value = &value;
  return operand.check(condition, Reading::any_item);
}

// These are about one value. Different items of `args` can meet tests that exclude each other.
bool exclude_each_other(const Condition& first, const Condition& second) {
  if (first.test == Test::exists) return first.is_negated && (second.test != Test::exists || !second.is_negated);
  if (first.test == second.test && first.test != Test::one_of && !is_range(first))
    return first.texts == second.texts && first.is_negated != second.is_negated;
  if (first.field == "args") return false;
  if (is_finite_set(first)) {
    return std::all_of(first.texts.begin(), first.texts.end(),
                       [&](const auto& text) { return check_text(second, text) == Truth::no; });
  }
  if (!is_range(first) || !is_range(second) || first.measure != second.measure) return false;
  return is_upper_bound(first) && !is_upper_bound(second) &&
         (first.bound < second.bound || (first.bound == second.bound && !(first.is_negated && second.is_negated)));
}

std::optional<std::string> find_contradiction(const PolicyRule& rule) {
  if (rule.kinds.none()) return "its action does not have all the fields that it tests";
  for (const Condition& first : rule.conditions) {
    if (is_finite_set(first) && first.texts.empty()) return cat("its list for ", first.field, " is empty");
    const auto has_slash = [](const std::string& text) { return contains(text, "/"); };
    if (first.field == "program" && rule.kinds == 1 && is_finite_set(first) &&
        std::all_of(first.texts.begin(), first.texts.end(), has_slash))
      return "program is a file's name without its folder; test path instead";
    for (const Condition& second : rule.conditions) {
      if (&first != &second && first.field == second.field && exclude_each_other(first, second))
        return cat("no value of ", first.field, " passes all its tests");
    }
  }
  return std::nullopt;
}

bool implies(const Condition& narrow, const Condition& wide) {
  if (narrow.field != wide.field) return false;
  if (is_range(narrow) && is_range(wide)) {
    if (narrow.measure != wide.measure || is_upper_bound(narrow) != is_upper_bound(wide)) return false;
    if (narrow.bound == wide.bound) return wide.is_negated || !narrow.is_negated;
    return is_upper_bound(narrow) == (narrow.bound < wide.bound);
  }
  const bool is_alike = narrow.test == wide.test && narrow.is_negated == wide.is_negated;
  if (is_alike && narrow.texts == wide.texts && narrow.globs == wide.globs) return true;
  if (is_alike && narrow.test == Test::contains_all && !narrow.is_negated)
    return std::all_of(wide.texts.begin(), wide.texts.end(),
                       [&](const auto& text) { return contains(narrow.texts, text); });
  return is_finite_set(narrow) && narrow.field != "args" &&
         std::all_of(narrow.texts.begin(), narrow.texts.end(),
                     [&](const auto& text) { return check_text(wide, text) == Truth::yes; });
}

bool always_beats(const PolicyRule& winner, const PolicyRule& loser) {
  if (std::pair(winner.priority, winner.verdict) <= std::pair(loser.priority, loser.verdict)) return false;
  // Its limit still counts for whatever is approved.
  if (loser.limit && winner.priority == loser.priority && winner.verdict == Verdict::ask) return false;
  return (loser.kinds & ~winner.kinds).none() &&
         std::all_of(winner.conditions.begin(), winner.conditions.end(), [&](const Condition& wide) {
           if (wide.field == "args" && wide.test == Test::one_of && winner.reading() == Reading::every_item &&
               loser.reading() == Reading::any_item)
             return false;
           return std::any_of(loser.conditions.begin(), loser.conditions.end(),
                              [&](const Condition& narrow) { return implies(narrow, wide); });
         });
}

}  // namespace

std::vector<DeadRule> find_dead_rules(const Policy& policy) {
  std::vector<DeadRule> dead;
  for (const PolicyRule& rule : policy.rules) {
    auto reason = find_contradiction(rule);
    for (auto other = policy.rules.begin(); other != policy.rules.end() && !reason; ++other) {
      if (always_beats(*other, rule)) reason = cat("rule \"", other->id, "\" matches whenever it does, and wins");
    }
    if (reason) dead.push_back({rule.id, *reason});
  }
  return dead;
}

}  // namespace remand
