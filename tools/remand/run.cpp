// `remand run`: start, exec and stop in one process.
#include <fcntl.h>

#include <utility>

#include "base/system/process.hpp"
#include "cli/helper.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "cli/start_options.hpp"
#include "cli/summary.hpp"
#include "remand/running.hpp"
#include "remand/subcommands.hpp"
#include "store/trash.hpp"

namespace remand {
namespace {

void warn_of(const Strings& warnings, const Arguments& arguments) {
  for (const auto& warning : arguments.has("--quiet") ? Strings() : warnings) say(cat("warning: ", warning));
}

void apply_task(CommandResult& result, const Arguments& arguments, bool is_quiet) {
  result.apply = apply_through_helper(result.sandbox.id, owner_from(arguments), result.digest, is_quiet);
  const auto folder = open_store().open(result.sandbox.id);
  if (const std::string head = folder ? folder->ledger().audit_head : ""; !head.empty())
    result.sandbox.audit.head = head;
}

int run_and_report(const Arguments& arguments) {
  const ResultOutlet outlet(arguments);
  const bool wants_json = arguments.has("--json");
  const bool is_quiet = arguments.has("--quiet") || wants_json;
  std::optional<std::string> id;
  try {
    Strings command = command_from(arguments, arguments.operands);
    StartRequest request = start_request_from(arguments);
    request.requester.command = std::move(command);
    Strings hints;
    const auto on_start = [&](const Blueprint& blueprint) {
      warn_of(warnings_shown(blueprint, Warning::Shown::always), arguments);
      hints = warnings_shown(blueprint, Warning::Shown::on_failure);
    };
    Strings variables = env_files_from(arguments);
    for (const std::string& given : arguments.values("--env")) {
      const std::string start = given.substr(0, given.find('=')) + '=';
      std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(start); });
    }
    CommandReport report = run_task(std::move(request), {wants_json, on_start, {}, std::move(variables), true});
    CommandResult& result = report.result;
    id = result.sandbox.id;
    for (const auto& notice : result.notices) say(notice);
    if (result.exit_code() != 0) warn_of(hints, arguments);
    if (arguments.has("--apply") && may_apply_after(result.exit)) {
      apply_task(result, arguments, is_quiet);
    } else if (!is_quiet) {
      summarise_changes(report.sealed);
      if (!report.sealed.changes.empty()) suggest_review(result.sandbox.id);
    }
    if (outlet.is_wanted()) outlet.deliver(to_json(report));
    return result.exit_code();
  } catch (const Error& error) {
    say(error.what());
    if (const auto* late = dynamic_cast<const TaskError*>(&error)) id = late->id;
    if (id) say(cat("what the command wrote is kept: remand diff ", *id));
    outlet.deliver(FailedResult{ErrorInfo::of(error), id});
    return exit_failed;
  }
}

int run_run(const Arguments& arguments) {
  exit_and_then(run_and_report(arguments), [] { empty_trash(open_store()); });
}

}  // namespace

CommandLine run_line() {
  return {.operands = "(-- CMD [ARG...] | -c STRING)",
          .most_operands = SIZE_MAX,
          .takes_command = true,
          .options = with_start_options({{"-c", "STRING", "Run this with /bin/sh"},
                                         env_file_option,
                                         {"--json", "", "Print the result, with the command's output in it"},
                                         {"--apply", "", "Apply the changes if the command exits by itself"},
                                         {"--result", "FILE", "Write the result to this file"},
                                         {"-q,--quiet", "", "Print no summary and no warning"}}),
          .example = "remand run --timeout 10m -c 'make && git commit -am build'",
          .run = run_run};
}

}  // namespace remand
