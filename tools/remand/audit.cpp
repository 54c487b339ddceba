// `remand audit` and `remand audit verify`.
#include "audit/log.hpp"
#include "base/lines.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "remand/subcommands.hpp"

namespace remand {
namespace {

// Any field that a record's own wording does not cover.
std::string other_fields(const Json& record) {
  Strings parts;
  for (const auto& key : record.keys()) {
    const Json& value = record[key];
    if (contains({"seq", "time", "type", "id", "prev"}, key) || value.is(Json::Kind::null) ||
        value.is(Json::Kind::object))
      continue;
    parts.push_back(cat(key, '=', value.is(Json::Kind::string) ? value.text() : value.dump()));
  }
  return join(parts, " ");
}

std::string describe_record(const Json& record) {
  const std::string& type = record["type"].text();
  if (type == "start") {
    const Json& manifest = record["manifest"];
    return cat("sandbox ", record["id"].text(), " on ", printable(manifest["workspace"]["path"].text()),
               manifest["name"].text().empty() ? "" : cat(", manifest ", printable(manifest["name"].text())));
  }
  if (type == "exec") {
    // A program can be started under any name, so the file is shown when the name does not give it.
    const Strings argv = record.byte_list("argv");
    const std::string path = record.bytes("path");
    const bool is_named = path.empty() || (!argv.empty() && (path == argv[0] || path.ends_with(cat('/', argv[0]))));
    return cat(printable_command(argv), is_named ? "" : cat("  [", printable(path), ']'),
               record["incomplete"].boolean() ? "  [incomplete]" : "");
  }
  if (type == "change") {
    return cat(record["kind"].text(), ' ',
               record.find("from") != nullptr ? printable(record.bytes("from")) + " -> " : "",
               printable(record.bytes("path")), record["held"].boolean() ? " (held)" : "");
  }
  return other_fields(record);
}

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

int verify(const SandboxFolder& folder, bool as_json) {
  ChainCheck check = check_audit_chain(folder.dir);
  const Json ending = folder.read(ending_file_name);
  const bool has_ended = !ending.is(Json::Kind::null);
  if (!check.fault && has_ended && ending["audit_head"].text() != check.head) {
    check.fault = cat("the log does not end where it was closed: record ", check.records,
                      " is missing, or the last one was edited or added");
  }
  if (as_json) {
    print_json(Json::object({{"id", folder.id},
                             {"valid", !check.fault},
                             {"complete", has_ended},
                             {"records", check.records},
                             {"head", check.head},
                             {"fault", check.fault}}));
  } else if (check.fault) {
    print(cat("broken: ", printable_line(*check.fault), '\n'));
  } else {
    print(cat("the chain of ", counted(check.records, "record"), " is whole",
              has_ended ? "" : " so far; the sandbox runs or was interrupted", "\nhead ", check.head, '\n'));
  }
  return check.fault ? 1 : 0;
}

int run_audit(const Arguments& given) {
  Arguments arguments = given;
  const bool verifies = !arguments.operands.empty() && arguments.operands[0] == "verify";
  if (verifies) arguments.operands.erase(arguments.operands.begin());
  if (arguments.operands.size() > 1) fail(code::usage, "usage: remand audit [verify] [ID]");
  const SandboxFolder folder = open_store().find(selector_from(arguments));
  if (verifies) return verify(folder, arguments.has("--json"));
  show(folder, arguments.has("--json"));
  return 0;
}

}  // namespace

CommandLine audit_line() {
  return {.operands = "[verify] [ID]",
          .most_operands = 2,
          .options = with_selection({json_option}),
          .unsupported = {"--key", "--public-key"},
          .example = "remand audit --json",
          .run = run_audit};
}

}  // namespace remand
