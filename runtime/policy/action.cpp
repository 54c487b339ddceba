#include "policy/action.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

std::optional<Amount> parse_plain_number(std::string_view text) {
  std::int64_t whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (error == std::errc() && end == text.data() + text.size()) return static_cast<Amount>(whole);
  // strtod would also take "nan", which is neither below nor above any bound.
  if (text.empty() || text.find_first_not_of("0123456789.eE+-") != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  char* stop = nullptr;
  const double number = std::strtod(terminated.c_str(), &stop);
  return *stop == '\0' ? std::optional<Amount>(number) : std::nullopt;
}

void complete_exec(Facts& facts) {
  if (const Value* argv = facts.find("argv"); argv != nullptr && !argv->items.empty()) {
    const Strings words = argv->items;
    if (facts.find("program") == nullptr) facts.add_text("program", words[0]);
    if (facts.find("args") == nullptr) facts.add("args", Strings(words.begin() + 1, words.end()));
  }
  if (facts.find("args") == nullptr) facts.add("args", Strings());
  const Value* named = facts.find("program") != nullptr ? facts.find("program") : facts.find("path");
  if (named == nullptr || named->items.size() != 1) return;
  const std::string given = named->items[0];
  if (given.starts_with('/') && facts.find("path") == nullptr) facts.add_text("path", given);
  std::erase_if(facts.values, [](const Value& value) { return value.name == "program"; });
  Strings words = facts.find("args")->items;
  words.emplace(words.begin(), name_of(given));
  facts.add_text("program", words[0]);
  if (facts.find("command") == nullptr) facts.add_text("command", join(words, " "));
}

void normalise_network_fields(Facts& facts) {
  for (Value& value : facts.values) {
    for (std::string& item : value.items) {
      if (value.name == "host") item = lowercase(item.substr(0, item.find_last_not_of('.') + 1));
      if (value.name == "method") std::transform(item.begin(), item.end(), item.begin(), ::toupper);
    }
  }
}

}  // namespace

const Strings& action_names() {
  static const Strings names{"exec", "connect", "request", "tool"};
  return names;
}

const Strings& own_fields(ActionKind kind) {
  static const std::array<Strings, action_kinds> fields{{{"program", "path", "args", "command", "cwd", "by"},
                                                         {"host", "port"},
                                                         {"host", "port", "method", "path"},
                                                         {"tool", "args"}}};
  return fields.at(static_cast<std::size_t>(kind));
}

bool is_common_field(std::string_view name) { return name.starts_with("context.") || name == "key" || name == "owner"; }

std::optional<Amount> parse_amount(std::string_view text, Measure measure) {
  if (const auto number = parse_plain_number(text)) return measure == Measure::duration ? *number * 1000 : *number;
  if (measure == Measure::number) return std::nullopt;
  const bool is_negative = measure == Measure::duration && text.starts_with('-');
  const auto amount = measure == Measure::size ? parse_size(text) : parse_duration(text.substr(is_negative ? 1 : 0));
  if (!amount) return std::nullopt;
  return is_negative ? -static_cast<Amount>(*amount) : static_cast<Amount>(*amount);
}

std::string scalar_text(const Json& scalar) {
  if (scalar.is(Json::Kind::string)) return scalar.text();
  std::string text = scalar.dump();
  if (scalar.is(Json::Kind::real) && text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

void Facts::add(const std::string& name, const Json& value) {
  // Each name repeats those above it, so a small input could otherwise fill the log.
  constexpr std::size_t most_fields = 4096;
  constexpr std::size_t longest_name = 1024;
  if (value.is(Json::Kind::null)) return;
  if (values.size() >= most_fields) fail(code::usage, "there are more than the limit of ", most_fields, " fields");
  if (name.size() > longest_name)
    fail(code::usage, "the name \"", printable(name.substr(0, 40)), "...\" is longer than the limit of ", longest_name,
         " bytes");
  if (find(name) != nullptr) fail(code::usage, "the field \"", printable(name), "\" is given twice");
  if (value.is(Json::Kind::object)) {
    if (!name.empty()) values.push_back({name, Value::Shape::object});
    for (std::size_t at = 0; at < value.keys().size(); ++at)
      add(cat(name, name.empty() ? "" : ".", value.keys()[at]), value.items()[at]);
  } else if (value.is(Json::Kind::array)) {
    Value& list = values.emplace_back(Value{name, Value::Shape::list});
    for (const Json& item : value.items()) list.items.push_back(scalar_text(item));
  } else {
    add_text(name, scalar_text(value));
  }
}

void Facts::add_text(std::string name, std::string text) {
  values.push_back({std::move(name), Value::Shape::scalar, {std::move(text)}});
}

const Value* Facts::find(std::string_view name) const {
  const auto found = std::find_if(values.begin(), values.end(), [&](const Value& value) { return value.name == name; });
  return found == values.end() ? nullptr : &*found;
}

Action Action::parse(const Field& input) {
  Action action{static_cast<ActionKind>(input.require("action").one_of(action_names()))};
  if (const auto context = input.find("context")) context->members();
  if (action.kind == ActionKind::tool) input.require("tool").nonempty_text();
  for (const auto& [name, member] : input.members()) {
    if (name != "action") action.facts.add(name, member.json());
  }
  if (action.kind == ActionKind::exec) complete_exec(action.facts);
  if (action.kind == ActionKind::connect || action.kind == ActionKind::request) normalise_network_fields(action.facts);
  return action;
}

Action Action::exec(const Strings& argv, std::string_view path, std::string_view real_path, std::string_view cwd) {
  Action action{ActionKind::exec};
  // The file gives the name, since argv[0] is whatever its caller likes.
  Strings words = argv.empty() ? Strings(1) : argv;
  words[0] = name_of(path);
  action.facts.values = {{"program", Value::Shape::scalar, {words[0]}, std::string(name_of(real_path))},
                         {"path", Value::Shape::scalar, {std::string(path)}, std::string(real_path)},
                         {"args", Value::Shape::list, {words.begin() + 1, words.end()}},
                         {"command", Value::Shape::scalar, {join(words, " ")}},
                         {"cwd", Value::Shape::scalar, {std::string(cwd)}}};
  return action;
}

std::string_view Action::text(std::string_view field) const {
  const Value* value = facts.find(field);
  return value != nullptr && value->is_single() ? std::string_view(value->items[0]) : "";
}

std::string Action::subject() const {
  if (kind == ActionKind::exec) return std::string(text("program"));
  if (kind == ActionKind::tool) return std::string(text("tool"));
  const std::string place = cat(text("host"), text("port").empty() ? "" : ":", text("port"));
  return kind == ActionKind::connect ? place : cat(text("method"), ' ', place);
}

std::string Action::target() const {
  if (kind != ActionKind::exec) return cat(subject(), kind == ActionKind::request ? text("path") : "");
  const Value* arguments = facts.find("args");
  Strings words = arguments != nullptr ? arguments->items : Strings();
  words.insert(words.begin(), subject());
  return printable_command(words);
}

}  // namespace remand
