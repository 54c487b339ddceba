#include "policy/condition.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/path.hpp"

namespace remand {
namespace {

using Test = Condition::Test;

Truth truth(bool holds) { return holds ? Truth::yes : Truth::no; }

Strings read_texts(const Field& given) {
  Strings texts;
  for (const Field& item : given.json().is(Json::Kind::array) ? given.list() : std::vector{given}) {
    const Json& json = item.json();
    if (json.is(Json::Kind::null) || json.is(Json::Kind::array) || json.is(Json::Kind::object))
      item.refuse("expected a string, a number, true or false");
    texts.push_back(item.is_text() ? item.text() : scalar_text(json));
  }
  return texts;
}

enum class Wildcards : std::uint8_t { none, star, all };

void read_set(const Field& given, Wildcards wildcards, bool is_builtin, Condition& condition) {
  for (std::string text : read_texts(given)) {
    if (is_builtin && condition.field == "host") text = lowercase(text.substr(0, text.find_last_not_of('.') + 1));
    if (is_builtin && condition.field == "method") std::transform(text.begin(), text.end(), text.begin(), ::toupper);
    const bool is_glob =
        wildcards == Wildcards::all ? has_wildcard(text) : wildcards == Wildcards::star && contains(text, "*");
    (is_glob ? condition.globs : condition.texts).push_back(std::move(text));
  }
  std::sort(condition.texts.begin(), condition.texts.end());
}

void read_bound(const Field& given, Condition& condition) {
  const std::string text = scalar_text(given.json());
  for (const Measure measure : {Measure::number, Measure::duration, Measure::size}) {
    if (const auto amount = parse_amount(text, measure)) {
      condition.measure = measure;
      condition.bound = *amount;
      return;
    }
  }
  given.refuse(R"(expected a number, a duration such as "24h" or a size such as "10MiB")");
}

void read_operator(std::string_view name, const Field& given, bool is_builtin, Condition& condition) {
  condition.is_negated = name == "ne" || name.starts_with("not_");
  if (name.starts_with("not_")) name.remove_prefix(4);
  if (name == "eq" || name == "ne") {
    if (given.json().is(Json::Kind::array)) given.refuse(R"(takes one value; "in" and "not_in" take a list)");
    read_set(given, Wildcards::none, is_builtin, condition);
  } else if (name == "in" || name == "glob") {
    read_set(given, name == "in" ? Wildcards::star : Wildcards::all, is_builtin, condition);
  } else if (name == "exists") {
    condition.test = Test::exists;
    condition.is_negated = !given.boolean();
  } else if (name.starts_with("contains") || name == "starts_with") {
    condition.test = name == "contains"      ? Test::contains_all
                     : name == "starts_with" ? Test::starts_with
                                             : Test::contains_any;
    condition.texts = read_texts(given);
    if (condition.texts.empty()) given.refuse("lists no value");
  } else {
    // "At most" is "not above".
    condition.is_negated = name.size() == 3;
    condition.test = name == "lt" || name == "gte" ? Test::below : Test::above;
    read_bound(given, condition);
  }
}

template <class Has>
bool has_texts(const Condition& condition, Has has) {
  const Strings& texts = condition.texts;
  return condition.test == Test::contains_all ? std::all_of(texts.begin(), texts.end(), has)
                                              : std::any_of(texts.begin(), texts.end(), has);
}

bool list_passes(const Condition& condition, const Strings& items) {
  const Strings& texts = condition.texts;
  if (condition.test == Test::starts_with)
    return texts.size() <= items.size() && std::equal(texts.begin(), texts.end(), items.begin());
  return has_texts(condition, [&](const std::string& text) { return contains(items, text); });
}

bool matches_glob(const std::string& glob, std::string_view text) {
  // fnmatch would stop at a NUL, and so judge only the start of the text.
  std::string terminated(text);
  std::replace(terminated.begin(), terminated.end(), '\0', '\1');
  return ::fnmatch(glob.c_str(), terminated.c_str(), 0) == 0;
}

}  // namespace

bool Condition::accepts(std::string_view text) const {
  if (test != Test::one_of) {
    return has_texts(*this, [&](const std::string& part) {
             return test == Test::starts_with ? text.starts_with(part) : contains(text, part);
           }) != is_negated;
  }
  const bool is_listed = std::binary_search(texts.begin(), texts.end(), text) ||
                         std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
                           return is_path && glob != "*" ? glob_matches(glob, text) : matches_glob(glob, text);
                         });
  return is_listed != is_negated;
}

Truth Operand::check(const Condition& condition, Reading reading) {
  if (condition.test == Test::exists) return truth((value != nullptr) != condition.is_negated);
  if (value == nullptr || value->shape == Value::Shape::object) return Truth::unknown;
  if (condition.test == Test::below || condition.test == Test::above) return compare(condition, reading);
  if (condition.test != Test::one_of && !value->is_single())
    return truth(list_passes(condition, value->items) != condition.is_negated);
  const Strings& items = value->items;
  const auto accepts = [&](const std::string& item) { return condition.accepts(item); };
  if (reading == Reading::every_item) return truth(!items.empty() && std::all_of(items.begin(), items.end(), accepts));
  return truth(std::any_of(items.begin(), items.end(), accepts) ||
               (!value->alias.empty() && !condition.is_negated && accepts(value->alias)));
}

Truth Operand::compare(const Condition& condition, Reading reading) {
  if (parsed_as_ != condition.measure) {
    parsed_as_ = condition.measure;
    is_amount_ = false;
    for (const std::string& item : value->items) {
      const auto amount = parse_amount(item, condition.measure);
      if (amount) least_ = is_amount_ ? std::min(least_, *amount) : *amount;
      if (amount) most_ = is_amount_ ? std::max(most_, *amount) : *amount;
      is_amount_ = amount.has_value();
      if (!amount) break;
    }
  }
  if (!is_amount_) return value->items.empty() ? Truth::no : Truth::unknown;
  const bool wants_small = (condition.test == Test::below) != condition.is_negated;
  const Amount& amount = wants_small == (reading == Reading::any_item) ? least_ : most_;
  return truth((condition.test == Test::below ? amount < condition.bound : amount > condition.bound) !=
               condition.is_negated);
}

void read_conditions(const std::string& field, const Field& given, bool is_builtin, std::vector<Condition>& into) {
  const Condition blank{.field = field, .is_path = field == "path" || field == "cwd" || field.ends_with(".path")};
  if (!given.json().is(Json::Kind::object))
    return read_set(given, Wildcards::star, is_builtin, into.emplace_back(blank));
  given.allow_keys({"eq", "ne", "in", "not_in", "glob", "not_glob", "contains", "not_contains", "contains_any",
                    "not_contains_any", "starts_with", "not_starts_with", "lt", "lte", "gt", "gte", "exists"});
  if (given.json().keys().empty()) given.refuse("names no test");
  for (const auto& [name, operand] : given.members())
    read_operator(name, operand, is_builtin, into.emplace_back(blank));
}

}  // namespace remand
