// Policies that are in force together, and what they say about an action. Pure.
#pragma once

#include "policy/policy.hpp"
#include "policy/rule_index.hpp"

namespace remand {

struct Citation {
  const Policy* policy = nullptr;
  const PolicyRule* rule = nullptr;
};

struct Decision {
  Verdict verdict = Verdict::allow;
  // Empty when no rule matched.
  Citation by;
  // The field that the rule needed and could not use. The verdict is then `deny`.
  std::string_view lacking;
  // Of the winning priority, the matching rules that ask or have a limit. Empty after a denial.
  std::vector<Citation> binding;
};

enum class Shadows : std::uint8_t { left_out, included };

class RuleBook {
 public:
  // Throws when two policies have one name.
  explicit RuleBook(std::vector<Policy> policies = {});
  RuleBook(RuleBook&&) = default;
  RuleBook& operator=(RuleBook&&) = default;

  const std::vector<Policy>& policies() const { return policies_; }
  bool has_rules_for(ActionKind kind) const { return kinds_[static_cast<std::size_t>(kind)]; }
  bool has_shadows_for(const Facts& facts) const;

  // The highest priority wins, and then the strictest. With no matching rule a tool is denied, unless every
  // policy is a shadow, and anything else is left to the manifest.
  Decision decide(const Action& action, Shadows shadows = Shadows::left_out) const;

 private:
  struct Ranked {
    Citation citation;
    std::uint32_t policy;
    std::vector<std::uint32_t> per_slots;
  };

  std::vector<Policy> policies_;
  // In the order of precedence.
  std::vector<Ranked> ranked_;
  std::unordered_map<std::string, std::uint32_t> slots_;
  std::array<RuleIndex, action_kinds> indexes_;
  std::bitset<action_kinds> kinds_;
};

// Why, in words.
std::string explain(const Decision& decision, const Action& action);

}  // namespace remand
