#include "report/markup.hpp"

namespace remand {

void Markup::write_part(std::string_view text) {
  const std::string shown = printable_line(text);
  for (std::string_view rest = shown; !rest.empty();) {
    const auto special = rest.find_first_of("&<>\"'");
    out_.write(rest.substr(0, special));
    if (special == std::string_view::npos) break;
    out_.write("&#", static_cast<int>(rest[special]), ';');
    rest.remove_prefix(special + 1);
  }
}

}  // namespace remand
