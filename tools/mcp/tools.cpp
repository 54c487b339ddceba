#include "mcp/tools.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace remand::mcp {
namespace {

using Type = Parameter::Type;

// Linux passes no longer argument to a program.
constexpr std::size_t longest_word = 128 * 1024 - 64;
constexpr int most_seconds = 7 * 24 * 3600;

Json schema_of(const Parameter& parameter) {
  constexpr std::array<std::string_view, 5> names{"string", "string", "boolean", "integer", "number"};
  return Json::object(
      {{"type", names.at(static_cast<std::size_t>(parameter.type))}, {"description", parameter.description}});
}

Json checked(const Parameter& parameter, const Json& value) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) fail(code::usage, '"', parameter.name, "\" must be ", what);
  };
  // Models quote numbers, and leave the quotes off a checkpoint's number.
  const auto numeral = parse_number(value.text());
  Json number = numeral && *numeral <= INT64_MAX ? Json(*numeral) : Json();
  switch (parameter.type) {
    case Type::flag:
      require(value.is(Json::Kind::boolean), "true or false");
      return value;
    case Type::count:
      if (number.is(Json::Kind::integer)) return number;
      require(value.is(Json::Kind::integer) && value.integer() >= 0, "a whole number that is not negative");
      return value;
    case Type::seconds: {
      const double seconds = std::max(value.number(), number.number());
      require(seconds >= 0.001 && seconds <= most_seconds, cat("a number of seconds above 0, up to ", most_seconds));
      return seconds;
    }
    case Type::text:
      require(value.is(Json::Kind::string), "a string");
      return value;
    case Type::word:
      break;
  }
  const std::string word = value.is(Json::Kind::integer) && parameter.name == "name" ? value.dump() : value.text();
  require(!word.empty(), "a string that is not empty");
  require(word.find('\0') == std::string::npos, "free of NUL characters");
  require(word.size() <= longest_word, "shorter than 128 KiB; put long text into a file");
  return word;
}

}  // namespace

Json to_json(const Tool& tool) {
  Json properties = Json::object();
  Json required = Json::array();
  for (const Parameter& parameter : tool.parameters) {
    properties.set(parameter.name, schema_of(parameter));
    if (parameter.is_required) required.push(parameter.name);
  }
  const Json schema = Json::object(
      {{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false}});
  const Json hints = Json::object({{"readOnlyHint", tool.effect == Tool::Effect::reads},
                                   {"destructiveHint", tool.effect == Tool::Effect::changes}});
  return Json::object(
      {{"name", tool.name}, {"description", tool.description}, {"inputSchema", schema}, {"annotations", hints}});
}

Json checked_arguments(const Tool& tool, const Json& given) {
  Strings names;
  for (const Parameter& parameter : tool.parameters) names.emplace_back(parameter.name);
  for (const auto& key : given.keys()) {
    if (!contains(names, key))
      fail(code::usage, tool.name, " has no argument \"", printable(key.substr(0, 100)), "\"; it takes ",
           join(names, ", "));
  }
  Json arguments = Json::object();
  for (const Parameter& parameter : tool.parameters) {
    const Json& value = given[parameter.name];
    // Some models fill in every argument.
    const bool is_blank = !parameter.is_required && value.is(Json::Kind::string) && value.text().empty();
    if (!value.is(Json::Kind::null) && !is_blank) {
      arguments.set(parameter.name, checked(parameter, value));
    } else if (parameter.is_required) {
      fail(code::usage, tool.name, " needs the argument \"", parameter.name, '"');
    }
  }
  return arguments;
}

}  // namespace remand::mcp
