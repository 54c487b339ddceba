// The text of a policy file. Its own test cases are the actions that are put to it.
#include <algorithm>

#include "base/error.hpp"
#include "fuzz.hpp"
#include "policy/dead_rules.hpp"
#include "policy/rule_book.hpp"

namespace remand {
namespace {

// Nothing when the rule does not match. It tries every condition, where the rule book has an index.
std::optional<Verdict> verdict_of(const PolicyRule& rule, const Action& action) {
  if (!rule.kinds[static_cast<std::size_t>(action.kind)]) return std::nullopt;
  bool lacks = false;
  for (const Condition& condition : rule.conditions) {
    Operand operand;
    operand.value = action.facts.find(condition.field);
    const Truth truth = operand.check(condition, rule.reading());
    if (truth == Truth::no) return std::nullopt;
    lacks = lacks || truth == Truth::unknown;
  }
  for (const auto& field : rule.per)
    lacks = lacks || action.facts.find(field) == nullptr || !action.facts.find(field)->is_single();
  return lacks ? Verdict::deny : rule.verdict;
}

Verdict decide_slowly(const Policy& policy, const Action& action) {
  std::optional<std::pair<std::int64_t, Verdict>> winner;
  for (const PolicyRule& rule : policy.rules) {
    if (const auto verdict = verdict_of(rule, action))
      winner = std::max(winner, std::optional(std::pair(rule.priority, *verdict)));
  }
  return winner ? winner->second : action.kind == ActionKind::tool ? Verdict::deny : Verdict::allow;
}

}  // namespace

// Any exception but a refusal of the input itself is a failure.
void fuzz(std::string_view input) {
  Policy policy;
  try {
    policy = Policy::parse(input, "/folder/policy.json");
  } catch (const Error&) {
    return;
  }
  find_dead_rules(policy);
  Policy reversed = policy;
  std::reverse(reversed.rules.begin(), reversed.rules.end());
  const RuleBook book({policy});
  const RuleBook backwards({reversed});
  for (const TestCase& test : policy.tests) {
    const Decision decision = book.decide(test.action, Shadows::included);
    expect(decision.verdict == decide_slowly(policy, test.action), "the index loses no rule");
    expect(explain(decision, test.action) == explain(backwards.decide(test.action, Shadows::included), test.action),
           "the order of the rules does not count");
    expect(policy.is_enforced_for(test.action.facts) || book.decide(test.action).verdict == Verdict::allow,
           "a shadow refuses nothing");
    test.action.target();
    for (const Breaker& breaker : policy.breakers) breaker.matches(breaker.event, test.action.facts);
  }
}

}  // namespace remand
