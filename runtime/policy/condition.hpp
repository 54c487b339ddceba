// One test of one field.
#pragma once

#include "policy/action.hpp"

namespace remand {

// `unknown` is for a field that is absent, or that is not the number or duration that the test needs.
enum class Truth : std::uint8_t { no, unknown, yes };

// A list under a test for one value is read in whichever way is stricter for the rule.
enum class Reading : std::uint8_t { any_item, every_item };

struct Condition {
  enum class Test : std::uint8_t { one_of, contains_all, contains_any, starts_with, below, above, exists };

  std::string field;
  Test test = Test::one_of;
  bool is_negated = false;
  // Sorted, for `one_of`.
  Strings texts;
  Strings globs;
  // In these fields `*` stops at a slash.
  bool is_path = false;
  Measure measure = Measure::number;
  Amount bound = 0;
  // The field's place in its rule book's table.
  std::uint32_t slot = 0;

  bool accepts(std::string_view text) const;
};

// A field's value during one decision. It is parsed as an amount at most once.
class Operand {
 public:
  const Value* value = nullptr;

  Truth check(const Condition& condition, Reading reading);

 private:
  Truth compare(const Condition& condition, Reading reading);

  std::optional<Measure> parsed_as_;
  bool is_amount_ = false;
  Amount least_ = 0;
  Amount most_ = 0;
};

// `is_builtin` says that `host` and `method` are the network's, whose case does not count.
void read_conditions(const std::string& field, const Field& given, bool is_builtin, std::vector<Condition>& into);

}  // namespace remand
