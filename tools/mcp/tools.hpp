// The tools. Each is described once, and its schema and the check of its arguments both come from that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace remand::mcp {

class Visit;

struct Parameter {
  enum class Type : std::uint8_t {
    // Not empty, and without NUL, since it goes on a command line.
    word,
    text,
    flag,
    count,
    seconds,
  };
  std::string_view name;
  Type type;
  std::string_view description;
  bool is_required = false;
};

struct Reply {
  std::string text;
  bool is_error = false;
};

struct Tool {
  enum class Effect : std::uint8_t { reads, adds, changes };
  std::string_view name;
  std::string_view description;
  std::vector<Parameter> parameters;
  Effect effect;
  // An Error that it throws becomes the reply.
  Reply (*run)(const Visit& visit, const Json& arguments);
};

std::vector<Tool> command_tools();
std::vector<Tool> file_tools();
std::vector<Tool> history_tools();
std::vector<Tool> access_tools();

// As `tools/list` gives it.
Json to_json(const Tool& tool);

// Leaves out those that are null, and makes numbers of numerals. Throws an Error that tells the model what to mend.
Json checked_arguments(const Tool& tool, const Json& given);

}  // namespace remand::mcp
