// `remand why`: a sandbox's denials, from its log alone, and the smallest manifest patch that lifts them.
#include <map>

#include "audit/log.hpp"
#include "base/path.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "host/caller.hpp"
#include "host/credentials.hpp"
#include "manifest/denial.hpp"
#include "manifest/patch.hpp"
#include "manifest/values.hpp"
#include "remand/subcommands.hpp"

namespace remand {
namespace {

// Checked again here, because an imported log was written elsewhere.
std::optional<std::string> objection_to(const Json& grant, const std::string& home) {
  for (const std::string& key : grant.keys()) {
    if (!contains({"egress", "ports", "secrets", "mounts", "workspace", "devices", "budgets", "syscalls"}, key))
      return cat("remand suggests no \"", key, '"');
  }
  for (const Json& entry : grant["egress"].items()) {
    if (contains(entry.text(), "*") || contains(entry["host"].text(), "*")) return "it would take a wildcard";
  }
  for (const Json& secret : grant["secrets"].items()) {
    if (secret.find("from") != nullptr || secret.find("revoke") != nullptr || contains(secret["hosts"].dump(), "*"))
      return "it would change the secret itself";
    if (secret.find("hosts") != nullptr)
      return "it would send a secret to a further host; add that yourself if it belongs there";
  }
  for (const Json& mount : grant["mounts"].items()) {
    const std::string& path = mount[mount.find("source") != nullptr ? "source" : "path"].text();
    if (!path.starts_with('/')) return "its path is not absolute";
    if (auto objection = objection_to_granting(path, home)) return objection;
  }
  return std::nullopt;
}

int run_why(const Arguments& arguments) {
  const SandboxFolder folder = open_store().find(selector_from(arguments));
  const std::string home = find_caller().home;
  std::vector<Denial> denials;
  std::map<std::string, std::size_t> places;
  std::int64_t omitted = 0;
  read_audit_log(folder.dir, [&](std::string_view, const Json& record) {
    if (record["type"].text() == "omitted") omitted += record["denials"].integer();
    if (record["type"].text() != "deny") return;
    const Denial denial = Denial::from_json(record);
    const auto [place, is_new] =
        places.emplace(cat(denial.action, '\0', denial.target, '\0', denial.reason), denials.size());
    (is_new ? denials.emplace_back() : denials[place->second]) = denial;
  });

  Patch patch;
  Strings warnings;
  Json listed = Json::array();
  for (Denial& denial : denials) {
    const auto objection = objection_to(denial.grant, home);
    if (objection) denial.grant = Json::object();
    if (denial.grant.keys().empty())
      add_once(warnings, cat("no grant is suggested for ", denial.action, ' ', denial.target, ": ",
                             objection.value_or(denial.reason)));
    patch.add(denial.grant);
    listed.push(to_json(denial));
  }
  if (omitted != 0) warnings.push_back(cat(counted(omitted, "further denial"), " were only counted"));
  const Json fragment = patch.to_json();
  if (arguments.has("--json"))
    return print_json(Json::object(
               {{"version", 1}, {"id", folder.id}, {"denials", listed}, {"patch", fragment}, {"warnings", warnings}})),
           0;

  // The explanations are comments, so the whole answer is a manifest.
  std::string text = denials.empty() ? "// Nothing was denied.\n" : "";
  for (const Denial& denial : denials) {
    if (!denial.grant.keys().empty())
      append(text, "// ", printable_line(cat("denied ", denial.action, ' ', denial.target, ": ", denial.reason)), '\n');
  }
  for (const std::string& warning : warnings) append(text, "// warning: ", printable_line(warning), '\n');
  Strings members;
  for (const std::string& key : fragment.keys()) {
    Strings entries;
    for (const Json& entry : fragment[key].items()) entries.push_back(entry.dump());
    members.push_back(cat("\n  \"", key, "\": ",
                          fragment[key].is(Json::Kind::array) ? cat("[\n    ", join(entries, ",\n    "), "\n  ]")
                                                              : fragment[key].dump()));
  }
  print(cat(text, '{', join(members, ","), members.empty() ? "}\n" : "\n}\n"));
  return 0;
}

}  // namespace

CommandLine why_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_selection({json_option}),
          .example = "remand why > ../more.json",
          .run = run_why};
}

}  // namespace remand
