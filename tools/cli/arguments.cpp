#include "cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/formats/typos.hpp"
#include "base/units.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"

namespace remand {
namespace {

// CLI11 would give "--owner=" the next word as its value. No word has a NUL, so one stands for the empty value.
std::string marking_empty_value(const std::string& word) {
  return word.starts_with("--") && word.ends_with('=') ? word + '\0' : word;
}

Strings without_marks(Strings words) {
  for (std::string& word : words) std::erase(word, '\0');
  return words;
}

// CLI11 compares each option that is declared with all the others, so it gets only those that the words may name.
bool may_be_among(const Strings& words, const Option& option) {
  const auto names = split(option.names, ',');
  return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
    return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
      return word.starts_with(name) || (name.size() == 2 && word.starts_with('-') && !word.starts_with("--"));
    });
  });
}

CLI::Option* declare(CLI::App& app, const Option& option) {
  CLI::Option* declared = app.add_option(std::string(option.names), CLI::callback_t());
  return declared->expected(option.value_name.empty() ? 0 : 1)->take_all();
}

[[noreturn]] void refuse_use(std::string_view command, std::string_view option, std::string_view complaint) {
  fail(code::usage, printable(option), ' ', complaint, "; see `remand ", command, " --help`");
}

[[noreturn]] void refuse_unknown(std::string_view command, const CommandLine& line, std::string_view word,
                                 bool follows_operand) {
  const std::string_view name = word.substr(0, word.find('='));
  Strings known{"--help"};
  for (const Option& option : line.options) known.push_back(key_of(option));
  // Docker's names for the same options.
  const std::map<std::string_view, std::string> familiar{
      {"-v", "--mount"},      {"--volume", "--mount"},      {"-e", "--env"}, {"-p", "--publish"}, {"-w", "--cwd"},
      {"--workdir", "--cwd"}, {"--network", "--allow-host"}};
  std::string hint = cat("; see `remand ", command, " --help`");
  if (const auto nearest = typo_hint(name, known)) {
    hint = *nearest;
  } else if (follows_operand && contains(line.operands, "-- ")) {
    hint += ". An option for the program in the sandbox goes after --";
  } else if (const auto meant = familiar.find(name); meant != familiar.end() && contains(known, meant->second)) {
    hint = cat("; you may want ", meant->second, hint);
  }
  fail(code::usage, "unknown option ", printable(name), hint);
}

// Of the words before any "--". Nothing when help is asked for.
std::optional<Arguments> read_options(std::string_view command, const CommandLine& line, const Strings& words) {
  // Setting the parser up would be a thirtieth of an `exec`.
  if (std::ranges::none_of(words, [](const std::string& word) { return word.starts_with('-'); }))
    return Arguments{.operands = words};
  CLI::App app;
  app.allow_extras()->prefix_command(line.takes_command);
  std::vector<std::pair<Option, const CLI::Option*>> declared;
  for (const Option& option : line.options) {
    if (may_be_among(words, option)) declared.emplace_back(option, declare(app, option));
  }

  Strings reversed;
  std::transform(words.rbegin(), words.rend(), std::back_inserter(reversed), marking_empty_value);
  try {
    app.parse(std::move(reversed));
  } catch (const CLI::CallForHelp&) {
    return std::nullopt;
  } catch (const CLI::ArgumentMismatch&) {
    refuse_use(command, words.back(), "needs a value");
  }

  Arguments arguments{.operands = without_marks(app.remaining())};
  for (const std::string& operand : arguments.operands) {
    if (operand.size() > 1 && operand.starts_with('-'))
      refuse_unknown(command, line, operand, &operand != arguments.operands.data());
    if (line.takes_command) break;
  }
  for (const auto& [option, parsed] : declared) {
    Strings values = without_marks(parsed->results());
    if (values.empty()) continue;
    const bool is_flag = option.value_name.empty();
    if (is_flag && values != Strings(values.size(), "true")) refuse_use(command, key_of(option), "takes no value");
    if (!is_flag && !option.repeats && values.size() > 1) refuse_use(command, key_of(option), "can be given only once");
    arguments.given[key_of(option)] = std::move(values);
  }
  return arguments;
}

std::optional<std::uint64_t> amount_of(const Arguments& arguments, std::string_view name,
                                       std::uint64_t (*read)(std::string_view, std::uint64_t),
                                       std::uint64_t least_bare) {
  const auto text = arguments.value(name);
  try {
    return text ? std::optional(read(*text, least_bare)) : std::nullopt;
  } catch (const Error& error) {
    fail(code::usage, name, ": ", error.what());
  }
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

std::optional<std::uint64_t> Arguments::size(std::string_view name, std::uint64_t least_bare) const {
  return amount_of(*this, name, size_as_typed, least_bare);
}

std::optional<std::uint64_t> Arguments::duration_ms(std::string_view name, std::uint64_t least_bare_ms) const {
  return amount_of(*this, name, duration_as_typed, least_bare_ms);
}

void Arguments::allow_one_of(const Strings& names) const {
  Strings used;
  std::copy_if(names.begin(), names.end(), std::back_inserter(used), [&](const auto& name) { return has(name); });
  if (used.size() > 1) fail(code::usage, join(used, " and "), " cannot be used together");
}

std::optional<Arguments> parse_arguments(std::string_view name, std::string_view summary, const CommandLine& line,
                                         const Strings& words) {
  // What follows "--" never meets the parser, so any bytes arrive as they are.
  const auto separator = std::find(words.begin(), words.end(), "--");
  auto read = read_options(name, line, {words.begin(), separator});
  if (!read) return print(command_help(name, summary, line, words)), std::nullopt;

  Arguments arguments = std::move(*read);
  arguments.separator = arguments.operands.size();
  const bool keeps_separator = separator == words.end() || (line.takes_command && !arguments.operands.empty());
  arguments.operands.insert(arguments.operands.end(), keeps_separator ? separator : separator + 1, words.end());
  if (arguments.operands.size() < line.least_operands || arguments.operands.size() > line.most_operands) {
    fail(code::usage, arguments.operands.size() < line.least_operands ? "an argument is missing" : "too many arguments",
         ". The usage is: remand ", name, " [OPTIONS] ", line.operands,
         line.example.empty() ? "" : ". For example: ", line.example);
  }
  refuse_options_of_other_verbs(name, line, arguments);
  return arguments;
}

}  // namespace remand
