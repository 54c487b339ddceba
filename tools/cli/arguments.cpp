#include "cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"

namespace remand {
namespace {

CLI::Option* declare(CLI::App& app, const Option& option) {
  const std::string names(option.names);
  const std::string help(option.help);
  if (option.value_name.empty()) return app.add_flag(names, help)->disable_flag_override();
  return app.add_option(names, help)
      ->type_name(std::string(option.value_name))
      ->expected(1)
      ->allow_extra_args(false)
      ->multi_option_policy(option.repeats ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::Throw);
}

[[noreturn]] void refuse_option(const std::string& word, const CommandLine& line) {
  const std::string name = word.substr(0, word.find('='));
  if (contains(line.unsupported, name)) fail(code::unsupported, name, " is not supported by this version of remand");
  Strings known{"--help"};
  for (const auto& option : line.options) known.push_back(key_of(option));
  fail(code::usage, "unknown option ", printable(name), "; the nearest is ", nearest(name, known));
}

void refuse_options_of_other_verbs(std::string_view name, const CommandLine& line, const Arguments& arguments) {
  for (const Verb& verb : line.verbs) {
    if (arguments.operands.empty() || arguments.operands[0] != verb.name) continue;
    Strings taken;
    for (const Option& option : narrowed_to(line, verb).options) taken.push_back(key_of(option));
    for (const auto& [option, values] : arguments.given) {
      if (!contains(taken, option)) fail(code::usage, "`remand ", name, ' ', verb.name, "` does not take ", option);
    }
  }
}

}  // namespace

std::string key_of(const Option& option) { return std::string(split(option.names, ',').back()); }

std::optional<std::string> Arguments::value(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::nullopt : std::optional(found->second.back());
}

Strings Arguments::values(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? Strings{} : found->second;
}

void Arguments::allow_one_of(const Strings& names) const {
  Strings used;
  std::copy_if(names.begin(), names.end(), std::back_inserter(used), [&](const auto& name) { return has(name); });
  if (used.size() > 1) fail(code::usage, join(used, " and "), " cannot be used together");
}

std::optional<Arguments> parse_arguments(std::string_view name, std::string_view summary, const CommandLine& line,
                                         const Strings& words) {
  CLI::App app("", cat("remand ", name));
  app.allow_extras()->prefix_command(line.takes_command);
  std::vector<CLI::Option*> declared;
  for (const auto& option : line.options) declared.push_back(declare(app, option));

  // What follows "--" never meets the parser, so any bytes arrive as they are.
  const auto separator = std::find(words.begin(), words.end(), "--");
  try {
    Strings reversed(std::make_reverse_iterator(separator), words.rend());
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    print(command_help(name, summary, line, words));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail(code::usage, printable_line(error.what()), "; see `remand ", name, " --help`");
  }

  Arguments arguments{.operands = app.remaining()};
  for (const auto& operand : arguments.operands) {
    if (operand.size() > 1 && operand.starts_with('-')) refuse_option(operand, line);
    if (line.takes_command) break;
  }
  arguments.separator = arguments.operands.size();
  const bool keeps_separator = separator == words.end() || (line.takes_command && !arguments.operands.empty());
  arguments.operands.insert(arguments.operands.end(), keeps_separator ? separator : separator + 1, words.end());
  if (arguments.operands.size() < line.least_operands || arguments.operands.size() > line.most_operands) {
    fail(code::usage, "usage: remand ", name, " [OPTIONS] ", line.operands);
  }
  for (std::size_t at = 0; at < declared.size(); ++at) {
    if (declared[at]->count() != 0) arguments.given[key_of(line.options[at])] = declared[at]->results();
  }
  refuse_options_of_other_verbs(name, line, arguments);
  return arguments;
}

}  // namespace remand
