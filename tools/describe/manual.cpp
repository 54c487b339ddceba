#include "cli/help.hpp"
#include "describe/commands.hpp"
#include "remand_sh/help.hpp"

namespace remand {
namespace {

// One line of text. Hyphens and quotes are those of the keyboard, so that what is shown can be pasted.
std::string for_roff(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    out += letter == '\\'   ? "\\e"
           : letter == '-'  ? "\\-"
           : letter == '\'' ? "\\(aq"
           : letter == '"'  ? "\\(dq"
           : letter == '`'  ? "\\(ga"
           : letter == '~'  ? "\\(ti"
                            : cat(letter);
  }
  return out + '\n';
}

}  // namespace

std::string manual_of_commands(const std::vector<Described>& commands) {
  std::string text;
  for (const auto& [name, summary, line] : commands) {
    append(text, ".SS ", for_roff(trim(cat("remand ", name, ' ', line.operands))), for_roff(cat(summary, '.')));
    for (const Option& option : line.options) {
      append(text, ".TP\n.B ", for_roff(spelling_of(option)),
             for_roff(cat(option.help, option.repeats ? ". It may be repeated." : ".")));
    }
    append(text, ".PP\nExample:\n.B ", for_roff(line.example));
  }
  return std::string(trim(text));
}

std::string manual_of_shell() {
  std::string text;
  for (const auto line : split(trim(shell_help), '\n')) text += for_roff(line);
  return std::string(trim(text));
}

}  // namespace remand
