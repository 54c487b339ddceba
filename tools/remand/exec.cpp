// `remand exec`.
#include <fcntl.h>

#include "base/system/process.hpp"
#include "base/units.hpp"
#include "cli/helper.hpp"
#include "cli/manifest_options.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "client/client.hpp"
#include "remand/running.hpp"
#include "remand/subcommands.hpp"

namespace remand {
namespace {

Strings environment_from(const Arguments& arguments) {
  Strings variables = env_files_from(arguments);
  for (const auto& text : arguments.values("--env")) {
    if (text.empty() || text.starts_with('=')) fail(code::usage, "--env takes K=V or K, not \"", printable(text), '"');
    if (contains(text, "=")) {
      variables.push_back(text);
    } else if (const char* value = std::getenv(text.c_str())) {
      variables.push_back(cat(text, '=', value));
    }
  }
  return variables;
}

// The supervisor gets the named variables of the caller's, and no other.
void add_secrets(const Arguments& arguments, request::Exec& request) {
  const Strings secrets = arguments.values("--secret");
  for (const Override& flag : grants_from({.given = {{"--secret", secrets}}})) request.secrets.push_back(flag.fragment);
  for (const std::string& secret : secrets) {
    const std::string name = secret.substr(0, secret.find('@'));
    if (const auto value = environment_value(name.c_str())) request.secret_sources.push_back(cat(name, '=', *value));
  }
}

request::Exec request_from(const Arguments& arguments, const Strings& operands) {
  request::Exec request{.spec = {.argv = command_from(arguments, operands),
                                 .directory = arguments.value("--cwd").value_or(""),
                                 .environment = environment_from(arguments),
                                 .waits_until_idle = arguments.has("--until-idle")},
                        .about = about_caller(arguments),
                        .context = context_from(arguments),
                        .is_background = arguments.has("--background")};
  add_secrets(arguments, request);
  if (const auto text = arguments.value("--timeout")) {
    if (request.spec.timeout_ms.emplace(parse_duration(*text).value_or(0)) == 0)
      fail(code::usage, "--timeout takes a duration above zero, such as 30s, not \"", printable(*text), '"');
  }
  return request;
}

int run_in_sandbox(const Arguments& arguments, const ResultOutlet& outlet) {
  arguments.allow_one_of({"--background", "--until-idle"});
  arguments.allow_one_of({"--background", "--apply"});
  const std::size_t after_separator = arguments.operands.size() - arguments.separator;
  const auto [folder, operands] = target_from(arguments, after_separator);
  request::Exec request = request_from(arguments, operands);
  const Client client(folder);
  if (arguments.has("--refresh")) client.ask(request::Refresh{request.about});
  if (request.is_background) {
    const CommandNumber pid = client.ask(request).pid;
    if (!arguments.has("--json")) print(cat(pid, '\n'));
    outlet.deliver(Json::object({{"pid", pid}, {"id", folder.id}}));
    return 0;
  }

  request.wants_result = outlet.is_wanted();
  CommandReport report = client.run_in_foreground(std::move(request), arguments.has("--json"));
  CommandResult& result = report.result;
  for (const auto& notice : result.notices) say(notice);
  if (arguments.has("--apply") && may_apply_after(result.exit))
    result.apply = apply_through_helper(folder.id, owner_from(arguments), std::nullopt, true);
  if (outlet.is_wanted()) outlet.deliver(to_json(report));
  return result.exit_code();
}

int run_exec(const Arguments& arguments) {
  const ResultOutlet outlet(arguments);
  try {
    return run_in_sandbox(arguments, outlet);
  } catch (const Error& error) {
    say(error.what());
    outlet.deliver(FailedResult{ErrorInfo::of(error)});
    return exit_failed;
  }
}

}  // namespace

CommandLine exec_line() {
  return {
      .operands = "[ID] (-- CMD [ARG...] | -c STRING)",
      .most_operands = SIZE_MAX,
      .options = with_selection(
          {{"-c", "STRING", "Run this with /bin/sh"},
           {"--cwd", "DIR", "Start there; a relative path starts where commands otherwise do"},
           {"--env", "K[=V]", "Set a variable, or pass on the caller's", true},
           env_file_option,
           {"--secret", "NAME@HOST", "Until this command ends, let the sandbox use the caller's variable there", true},
           {"--timeout", "DURATION", "End the command, and all that it started, after so long"},
           {"--background", "", "Print its pid and return; `remand output` shows what it prints"},
           {"--until-idle", "", "Go on streaming until all that it started has ended"},
           {"--refresh", "", "Bring in the host's edits first"},
           {"--apply", "", "Apply the sandbox's changes if the command exits by itself"},
           {"--json", "", "Print the result, with the command's output in it"},
           {"--result", "FILE", "Write the result to this file"},
           context_option,
           label_option}),

      .example = "remand exec thread-42 --timeout 2m -c 'npm test'",
      .run = run_exec};
}

}  // namespace remand
