#include "cli/arguments.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"

namespace remand {
namespace {

// Takes the words before any "--" apart, as getopt_long(3) would but for abbreviations.
class OptionReader {
 public:
  OptionReader(std::string_view command, const CommandLine& line, std::span<const std::string> words)
      : command_(command), line_(line), rest_(words) {}

  // Nothing when help is asked for.
  std::optional<Arguments> read() {
    while (!rest_.empty()) {
      const std::string_view word = next();
      const bool is_of_command = line_.takes_command && !arguments_.operands.empty();
      if (is_of_command || word.size() < 2 || !word.starts_with('-')) {
        arguments_.operands.emplace_back(word);
      } else if (word == "--help" || word == "-h") {
        return std::nullopt;
      } else if (word.starts_with("--")) {
        read_long(word);
      } else {
        read_letters(word.substr(1));
      }
    }
    return std::move(arguments_);
  }

 private:
  std::string_view next() { return std::exchange(rest_, rest_.subspan(1)).front(); }

  [[noreturn]] void refuse(const Option& option, std::string_view complaint) const {
    fail(code::usage, key_of(option), ' ', complaint, "; see `remand ", command_, " --help`");
  }

  const Option& option_called(std::string_view name) const {
    for (const Option& option : line_.options) {
      const auto names = contains(option.names, name) ? split(option.names, ',') : std::vector<std::string_view>();
      if (std::find(names.begin(), names.end(), name) != names.end()) return option;
    }
    Strings known{"--help"};
    for (const Option& option : line_.options) known.push_back(key_of(option));
    fail(code::usage, "unknown option ", printable(name), "; the nearest is ", nearest(name, known));
  }

  void read_long(std::string_view word) {
    const auto equals = word.find('=');
    take(option_called(word.substr(0, equals)),
         equals == std::string_view::npos ? std::nullopt : std::optional(word.substr(equals + 1)));
  }

  // "-qc STRING", or "-qcSTRING".
  void read_letters(std::string_view letters) {
    for (; !letters.empty(); letters.remove_prefix(1)) {
      const Option& option = option_called(cat('-', letters[0]));
      if (!option.value_name.empty() && letters.size() > 1) return take(option, letters.substr(1));
      take(option, std::nullopt);
    }
  }

  void take(const Option& option, std::optional<std::string_view> attached) {
    Strings& values = arguments_.given[key_of(option)];
    if (option.value_name.empty()) {
      if (attached.value_or("true") != "true") refuse(option, "takes no value");
      return values.push_back("true");
    }
    if (!attached && rest_.empty()) refuse(option, cat("needs a value: ", option.value_name));
    if (!option.repeats && !values.empty()) refuse(option, "can be given only once");
    values.emplace_back(attached ? *attached : next());
  }

  std::string_view command_;
  const CommandLine& line_;
  std::span<const std::string> rest_;
  Arguments arguments_;
};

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
  // What follows "--" never meets the reader, so any bytes arrive as they are.
  const auto separator = std::find(words.begin(), words.end(), "--");
  auto read = OptionReader(name, line, {words.begin(), separator}).read();
  if (!read) return print(command_help(name, summary, line, words)), std::nullopt;

  Arguments arguments = std::move(*read);
  arguments.separator = arguments.operands.size();
  const bool keeps_separator = separator == words.end() || (line.takes_command && !arguments.operands.empty());
  arguments.operands.insert(arguments.operands.end(), keeps_separator ? separator : separator + 1, words.end());
  if (arguments.operands.size() < line.least_operands || arguments.operands.size() > line.most_operands) {
    fail(code::usage, "usage: remand ", name, " [OPTIONS] ", line.operands);
  }
  refuse_options_of_other_verbs(name, line, arguments);
  return arguments;
}

}  // namespace remand
