#include <algorithm>
#include <array>
#include <utility>

#include "base/embedded.hpp"
#include "describe/commands.hpp"

namespace remand {
namespace {

// The scripts know how to complete each of these. Any other word of an offer stands for itself.
constexpr std::array<std::pair<std::string_view, std::string_view>, 13> placeholders{{{"FILE", "@file"},
                                                                                      {"OLD", "@file"},
                                                                                      {"BUNDLE", "@file"},
                                                                                      {"TASKS.jsonl", "@file"},
                                                                                      {"FRAGMENT.json", "@file"},
                                                                                      {"PATH", "@file"},
                                                                                      {"DIR", "@folder"},
                                                                                      {"ID", "@id @key"},
                                                                                      {"KEY", "@key"},
                                                                                      {"REQUEST", "@request"},
                                                                                      {"CMD", "@command"},
                                                                                      {"NAME@HOST", "@variable"},
                                                                                      {"K[=V]", "@variable"}}};

// From a value's name, or one word of a usage line: "FILE|PRESET", "[ID]", "held|flagged".
Strings offers_for(std::string_view word) {
  Strings offers;
  for (std::string_view choice : split(word, '|')) {
    choice.remove_prefix(std::min(choice.size(), choice.find_first_not_of("[(")));
    const std::string_view bare = choice.substr(0, std::min(choice.find_first_of("[])"), choice.find("...")));
    for (const auto& [name, offer] : placeholders) {
      if (name == choice || name == bare) offers.emplace_back(offer);
    }
    if (bare == "PRESET") offers.push_back(join(embedded_names("manifests/presets"), " "));
    if (!bare.empty() && bare[0] != '-' && bare == lowercase(bare)) offers.emplace_back(bare);
  }
  return offers;
}

std::string offers_of(const Option& option) { return join(offers_for(option.value_name), " "); }

struct OperandOffers {
  std::string first;
  std::string later;
  // What follows "--" is a command to run.
  bool ends_in_command = false;
};

OperandOffers operand_offers(const Described& command) {
  const auto usage = words(command.line.operands);
  Strings first = usage.empty() || usage[0].starts_with('-') ? Strings{} : offers_for(usage[0]);
  for (const Verb& verb : command.line.verbs) {
    if (!contains(first, verb.name)) first.emplace_back(verb.name);
  }
  if (command.line.takes_command) first = {"@command"};
  const bool takes_more_files = contains(command.line.operands, "FILE...") || contains(command.line.operands, ".json)");
  return {join(first, " "), takes_more_files || command.line.takes_command ? "@file" : "",
          contains(command.line.operands, "-- CMD")};
}

std::string with_escapes(std::string_view text, std::string_view special) {
  std::string out;
  for (const char letter : text) append(out, contains(special, {&letter, 1}) ? "\\" : "", letter);
  return out;
}

std::string for_sh(std::string_view text) {
  const auto pieces = split(text, '\'');
  return cat('\'', join({pieces.begin(), pieces.end()}, "'\\''"), '\'');
}

std::string for_fish(std::string_view text) { return cat('\'', with_escapes(text, "'\\"), '\''); }

// Opens a branch of a `case` in bash or zsh.
std::string sh_branch(const Described& command) {
  const OperandOffers operands = operand_offers(command);
  return cat("    ", for_sh(command.name), ")\n      first=", for_sh(operands.first), " later=", for_sh(operands.later),
             " ends_in_command=", operands.ends_in_command ? "1" : "", '\n');
}

}  // namespace

std::string bash_table(const std::vector<Described>& commands) {
  std::string table;
  Strings names;
  for (const Described& command : commands) {
    if (!command.is_verb()) names.push_back(command.name);
    Strings flags;
    Strings valued;
    for (const Option& option : command.line.options) {
      for (const auto name : split(option.names, ',')) {
        if (option.value_name.empty()) flags.emplace_back(name);
        if (!option.value_name.empty()) valued.push_back(cat('[', name, "]=", for_sh(offers_of(option))));
      }
    }
    append(table, sh_branch(command), "      flags=", for_sh(join(flags, " ")), " valued=(", join(valued, " "),
           ") ;;\n");
  }
  return cat(table, "    '') first=", for_sh(join(names, " ")), " flags=--version ;;");
}

std::string zsh_table(const std::vector<Described>& commands) {
  std::string table;
  std::string names;
  for (const Described& command : commands) {
    if (!command.is_verb()) append(names, "\n        ", for_sh(cat(command.name, ':', command.summary)));
    append(table, sh_branch(command), "      specs=(");
    for (const Option& option : command.line.options) {
      for (const auto name : split(option.names, ',')) {
        const bool has_value = !option.value_name.empty();
        std::string spec = cat(option.repeats ? "*" : "", name, has_value && name.starts_with("--") ? "=" : "", '[',
                               with_escapes(option.help, "[]\\"), ']');
        if (has_value)
          append(spec, ':', with_escapes(option.value_name, ":"), ":{_remand_offer ", offers_of(option), '}');
        append(table, "\n        ", for_sh(spec));
      }
    }
    table += ") ;;\n";
  }
  return cat(table, "    '') specs=(", names, ") ;;");
}

std::string fish_table(const std::vector<Described>& commands) {
  std::string table;
  for (const Described& command : commands) {
    const std::string name = for_fish(command.name);
    const std::string start = cat("complete -c remand -n \"__remand_is ", name, "\" ");
    append(table, "\nset -ga __remand_commands ", name, '\n');
    if (!command.is_verb())
      append(table, "complete -c remand -n __remand_is -a ", name, " -d ", for_fish(command.summary), '\n');
    Strings valued;
    for (const Option& option : command.line.options) {
      table += start;
      for (const auto spelling : split(option.names, ',')) {
        append(table, spelling.starts_with("--") ? "-l " : "-s ", spelling.substr(spelling.find_first_not_of('-')),
               ' ');
        if (!option.value_name.empty()) valued.emplace_back(spelling);
      }
      if (!option.value_name.empty()) append(table, "-x -a '(__remand_offer ", offers_of(option), ")' ");
      append(table, "-d ", for_fish(option.help), '\n');
    }
    const OperandOffers operands = operand_offers(command);
    append(table, start, "-a \"(__remand_operand ", name, ' ', for_fish(operands.first), ' ', for_fish(operands.later),
           operands.ends_in_command ? " 1 " : " 0 ", join(valued, " "), ")\"\n");
  }
  return table;
}

}  // namespace remand
