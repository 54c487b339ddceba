#include "policy/rule_book.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/error.hpp"

namespace remand {
namespace {

Truth check(const PolicyRule& rule, std::span<Operand> operands, std::string_view& lacking) {
  for (const Condition& condition : rule.conditions) {
    const Truth truth = operands[condition.slot].check(condition, rule.reading());
    if (truth == Truth::no) return truth;
    if (truth == Truth::unknown && lacking.empty()) lacking = condition.field;
  }
  return lacking.empty() ? Truth::yes : Truth::unknown;
}

}  // namespace

RuleBook::RuleBook(std::vector<Policy> policies) : policies_(std::move(policies)) {
  const auto slot_of = [&](const std::string& field) { return slots_.emplace(field, slots_.size()).first->second; };
  std::set<std::string_view> names;
  for (std::uint32_t number = 0; number < policies_.size(); ++number) {
    Policy& policy = policies_[number];
    if (!names.insert(policy.name).second)
      fail(code::invalid_manifest, "two policies are named \"", printable(policy.name),
           "\"; give each a \"name\" of its own");
    for (PolicyRule& rule : policy.rules) {
      for (Condition& condition : rule.conditions) condition.slot = slot_of(condition.field);
      Ranked& ranked = ranked_.emplace_back(Ranked{{&policy, &rule}, number});
      for (const std::string& field : rule.per) ranked.per_slots.push_back(slot_of(field));
      kinds_ |= rule.kinds;
    }
  }
  // Names break a tie, so that not even the rule that is cited depends on the order in a file.
  std::sort(ranked_.begin(), ranked_.end(), [](const Ranked& first, const Ranked& second) {
    const auto [a_policy, a] = first.citation;
    const auto [b_policy, b] = second.citation;
    return std::tie(b->priority, b->verdict, a_policy->name, a->id) <
           std::tie(a->priority, a->verdict, b_policy->name, b->id);
  });
  for (std::size_t kind = 0; kind < action_kinds; ++kind) {
    std::vector<RuleIndex::Entry> entries;
    for (std::uint32_t number = 0; number < ranked_.size(); ++number) {
      const PolicyRule& rule = *ranked_[number].citation.rule;
      if (rule.kinds[kind]) entries.push_back({number, &rule.conditions});
    }
    indexes_.at(kind) = RuleIndex(entries);
  }
}

bool RuleBook::has_shadows_for(const Facts& facts) const {
  return std::any_of(policies_.begin(), policies_.end(),
                     [&](const Policy& policy) { return !policy.is_enforced_for(facts); });
}

Decision RuleBook::decide(const Action& action, Shadows shadows) const {
  std::vector<Operand> operands(slots_.size());
  for (const Value& value : action.facts.values) {
    if (const auto slot = slots_.find(value.name); slot != slots_.end()) operands[slot->second].value = &value;
  }
  std::vector<char> is_active;
  for (const Policy& policy : policies_)
    is_active.push_back(static_cast<char>(shadows == Shadows::included || policy.is_enforced_for(action.facts)));

  Decision decision;
  for (const std::uint32_t number : indexes_.at(static_cast<std::size_t>(action.kind)).candidates(operands)) {
    const Ranked& ranked = ranked_[number];
    const PolicyRule& rule = *ranked.citation.rule;
    if (decision.by.rule != nullptr && rule.priority < decision.by.rule->priority) break;
    std::string_view lacking;
    if (is_active[ranked.policy] == 0 || check(rule, operands, lacking) == Truth::no) continue;
    for (std::size_t at = 0; at < rule.per.size() && lacking.empty(); ++at) {
      const Value* value = operands[ranked.per_slots[at]].value;
      if (value == nullptr || !value->is_single()) lacking = rule.per[at];
    }
    if (rule.verdict == Verdict::deny || !lacking.empty()) return {Verdict::deny, ranked.citation, lacking};
    if (decision.by.rule == nullptr) decision = {rule.verdict, ranked.citation};
    if (rule.limit || rule.verdict == Verdict::ask) decision.binding.push_back(ranked.citation);
  }
  const bool only_watches = !policies_.empty() && std::count(is_active.begin(), is_active.end(), 1) == 0;
  if (decision.by.rule == nullptr && action.kind == ActionKind::tool && !only_watches) decision.verdict = Verdict::deny;
  return decision;
}

std::string explain(const Decision& decision, const Action& action) {
  const auto [policy, rule] = decision.by;
  if (rule == nullptr) return decision.verdict == Verdict::deny ? "no rule allows this tool" : "no rule applies";
  const std::string cited = cat("rule \"", rule->id, "\" of policy \"", policy->name, '"');
  if (!decision.lacking.empty()) {
    return cat(cited, " needs ", decision.lacking,
               action.facts.find(decision.lacking) == nullptr
                   ? ", which was not supplied"
                   : ", and its value is not of the kind that the rule tests");
  }
  constexpr std::array<std::string_view, 3> verbs{" allows it", " asks for approval", " forbids it"};
  return cat(cited, verbs.at(static_cast<std::size_t>(decision.verdict)), rule->reason.empty() ? "" : ": ",
             rule->reason);
}

}  // namespace remand
