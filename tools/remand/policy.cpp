// `remand policy`, and its verb `test`.
#include "remand/policy.hpp"

#include "base/error.hpp"
#include "cli/manifest_options.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "manifest/policy_files.hpp"
#include "policy/dead_rules.hpp"
#include "policy/rule_book.hpp"
#include "remand/subcommands.hpp"

namespace remand {
namespace {

// The cases are about the rules alone: a shadow is tried as if it were enforced, and no limit is ever used up.
Json test_policy(const std::string& reference) {
  const PolicyFile file = read_policy_file(reference);
  const RuleBook book(parse_policies({file}));
  const Policy& policy = book.policies()[0];
  Json failures = Json::array();
  for (const TestCase& test : policy.tests) {
    const Decision decision = book.decide(test.action, Shadows::included);
    const std::string rule = decision.by.rule != nullptr ? decision.by.rule->id : "";
    if (decision.verdict == test.verdict && test.rule.value_or(rule) == rule) continue;
    failures.push(Json::object({{"test", test.name},
                                {"expected", cat(name_of(test.verdict), test.rule ? " by " + *test.rule : "")},
                                {"decision", name_of(decision.verdict)},
                                {"reason", explain(decision, test.action)}}));
  }
  Json dead = Json::array();
  for (const auto& [id, reason] : find_dead_rules(policy)) dead.push(Json::object({{"rule", id}, {"reason", reason}}));
  return Json::object({{"policy", policy.name},
                       {"digest", policy.digest},
                       {"passed", policy.tests.size() - failures.items().size()},
                       {"failures", failures},
                       {"never_match", dead}});
}

void print_test_report(const Json& report) {
  Strings lines;
  for (const Json& failure : report["failures"].items())
    lines.push_back(cat("FAIL ", failure["test"].text(), ": expected ", failure["expected"].text(), ", got ",
                        failure["decision"].text(), ": ", failure["reason"].text()));
  for (const Json& dead : report["never_match"].items())
    lines.push_back(cat("rule \"", dead["rule"].text(), "\" can never match: ", dead["reason"].text()));
  lines.push_back(cat(report["policy"].text(), ": ", report["passed"].integer(), " passed, ",
                      report["failures"].items().size(), " failed"));
  for (const auto& line : lines) print(printable_line(line) + '\n');
}

int run_policy_test(const Arguments& arguments) {
  Strings files = arguments.values("--policy");
  files.insert(files.end(), arguments.operands.begin(), arguments.operands.end());
  if (files.empty()) fail(code::usage, "usage: remand policy test FILE...");
  Json reports = Json::array();
  for (const auto& file : files) reports.push(test_policy(file));
  bool is_good = true;
  for (const Json& report : reports.items()) {
    if (!arguments.has("--json")) print_test_report(report);
    is_good = is_good && report["failures"].items().empty() &&
              (!arguments.has("--strict") || report["never_match"].items().empty());
  }
  if (arguments.has("--json")) print_json(Json::object({{"ok", is_good}, {"policies", reports}}));
  return is_good ? 0 : 1;
}

int run_policy(const Arguments& given) {
  Arguments arguments = given;
  arguments.operands.erase(arguments.operands.begin());
  if (given.operands[0] == "check") return run_policy_check(arguments);
  if (given.operands[0] == "test") return run_policy_test(arguments);
  if (given.operands[0] == "stats") return run_policy_stats(arguments);
  fail(code::usage, "`remand policy` takes check, test or stats, not \"", printable(given.operands[0]), '"');
}

}  // namespace

CommandLine policy_line() {
  return {
      .operands = "check -p FILE --input JSON | test FILE... | stats [ID]",
      .least_operands = 1,
      .most_operands = SIZE_MAX,
      .options = {{"-p,--policy", "FILE", "A policy file, or a shipped rule set", true},
                  {"--input", "JSON", "check: the action; - reads it from standard input"},
                  context_option,
                  {"--key", "KEY", "check: the conversation, for rollouts and approvals"},
                  {"--wait", "", "check: hold an `ask` until it is answered"},
                  {"--dry-run", "", "check: use up no limit, ask nobody and log nothing"},
                  signing_key_option,
                  {"--strict", "", "test: also fail for a rule that can never match"},
                  {"--since", "DURATION", "stats: only the decisions of this last while"},
                  json_option,
                  owner_option},
      .verbs =
          {{"check",
            "-p FILE --input JSON",
            "Judge one action, and exit with 0 to allow, 1 to deny or 3 to ask",
            R"(remand policy check -p rules.json --input '{"action": "tool", "tool": "send_sms"}' --context tier=vip)",
            {"--policy", "--input", "--context", "--key", "--wait", "--dry-run", "--signing-key"}},
           {"test",
            "FILE...",
            "Run a policy file's own tests, and find its dead rules",
            "remand policy test --strict rules.json",
            {"--policy", "--strict"}},
           {"stats",
            "[ID]",
            "Count the logged decisions by rule",
            "remand policy stats --since 24h -p rules.json",
            {"--policy", "--since"}}},
      .example = "remand policy test rules.json",
      .run = run_policy};
}

}  // namespace remand
