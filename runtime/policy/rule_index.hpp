// Finds the few rules that could match, so that a decision does not cost more for rules about other things.
#pragma once

#include <limits>
#include <map>
#include <span>
#include <unordered_map>

#include "policy/condition.hpp"

namespace remand {

// Each rule is filed under its rarest literal: a whole value, an item of a list, or the start or end of a glob.
class RuleIndex {
 public:
  struct Entry {
    std::uint32_t number;
    const std::vector<Condition>* conditions;
  };

  RuleIndex() = default;
  // The conditions must outlive the index.
  explicit RuleIndex(std::span<const Entry> rules);

  // In ascending order. A rule that is left out has a condition that is plainly false.
  std::vector<std::uint32_t> candidates(std::span<const Operand> operands) const;

 private:
  using Numbers = std::vector<std::uint32_t>;
  using Table = std::unordered_map<std::string_view, Numbers>;

  struct Shelf {
    Table whole;
    // By the literal's length.
    std::map<std::size_t, Table> starts;
    std::map<std::size_t, Table> ends;
    // Filed by an item, though for a scalar their test is about a part of the text.
    Numbers for_lists;
    Numbers all;

    void look_up(std::string_view text, Numbers& found) const;
  };

  // A rule is plainly false for a single amount that lies outside.
  struct Range {
    std::uint32_t slot = 0;
    Measure measure = Measure::number;
    Amount least = -std::numeric_limits<Amount>::infinity();
    Amount most = std::numeric_limits<Amount>::infinity();
  };

  static std::optional<Range> range_of(const std::vector<Condition>& conditions);
  void drop_out_of_range(std::span<const Operand> operands, Numbers& found) const;

  std::map<std::uint32_t, Shelf> shelves_;
  // By the rule's number, up to the last that has one.
  std::vector<std::optional<Range>> ranges_;
  Numbers unfiled_;
};

}  // namespace remand
