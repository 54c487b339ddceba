// `remand audit` and `remand audit verify`.
#include "audit/log.hpp"
#include "audit/wording.hpp"
#include "base/lines.hpp"
#include "cli/helper.hpp"
#include "cli/log_check.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "remand/subcommands.hpp"

namespace remand {
namespace {

void show(const SandboxFolder& folder, bool as_json) {
  BufferedWriter out(standard_output, "to standard output");
  std::size_t count = 0;
  // Checked first, so that an error is never printed into the middle of the list.
  if (as_json) read_audit_log(folder.dir, [](std::string_view, const Json&) {});
  read_audit_log(folder.dir, [&](std::string_view line, const Json& record) {
    if (as_json) return out.write(count++ == 0 ? "[" : ",\n", line);
    std::string type = record["type"].text();
    type.resize(std::max<std::size_t>(type.size(), 6), ' ');
    out.write(printable_line(cat(record["time"].text().substr(0, 23), "Z  ", type, "  ", describe_record(record))),
              '\n');
  });
  if (as_json) out.write(count == 0 ? "[" : "", "]\n");
  out.flush();
}

int run_audit(const Arguments& given) {
  Arguments arguments = given;
  const bool verifies = !arguments.operands.empty() && arguments.operands[0] == "verify";
  if (verifies) arguments.operands.erase(arguments.operands.begin());
  if (arguments.operands.size() > 1) fail(code::usage, "usage: remand audit [verify] [ID]");
  // Only the helper can read a bundle.
  const std::string operand = arguments.operands.empty() ? "" : arguments.operands[0];
  if (verifies && (operand.find_first_of("/.") != std::string::npos || read_file(operand, 0))) {
    hand_over_to_helper(arguments.has("--json") ? Strings{"audit", "--json", "--", "verify", operand}
                                                : Strings{"audit", "--", "verify", operand});
  }
  const SandboxFolder folder = open_store().find(selector_from(arguments));
  if (verifies) return report_log_check(folder.id, check_log(folder), arguments.has("--json"));
  show(folder, arguments.has("--json"));
  return 0;
}

}  // namespace

CommandLine audit_line() {
  return {.operands = "[ID] | verify [ID|BUNDLE]",
          .most_operands = 2,
          .options = with_selection({json_option}),
          .unsupported = {"--key", "--public-key"},
          .example = "remand audit --json",
          .run = run_audit};
}

}  // namespace remand
