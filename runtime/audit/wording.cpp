#include "audit/wording.hpp"

namespace remand {
namespace {

// Any field that a record's own wording does not cover.
std::string other_fields(const Json& record) {
  Strings parts;
  for (const auto& key : record.keys()) {
    const Json& value = record[key];
    if (contains({"seq", "time", "type", "id", "prev"}, key) || value.is(Json::Kind::null) ||
        key.ends_with("_base64") || (value.is(Json::Kind::array) && value.items().empty()) ||
        (value.is(Json::Kind::object) && record["type"].text() == "stop"))
      continue;
    parts.push_back(cat(key, '=', value.is(Json::Kind::string) ? value.text() : value.dump()));
  }
  return join(parts, " ");
}

}  // namespace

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
  if (type == "decision" || type == "deny") {
    const Json& shadow = record["shadow"];
    return cat(type == "deny" ? "" : record["decision"].text() + ' ', record["action"].text(), ' ',
               record["target"].text(), ": ", record["reason"].text(),
               shadow.keys().empty() ? "" : cat("  [shadow: ", shadow["reason"].text(), ']'),
               record["grant"].keys().empty() ? "" : cat("  [grant ", record["grant"].dump(), ']'));
  }
  if (type == "change") {
    return cat(record["kind"].text(), ' ',
               record.find("from") != nullptr ? printable(record.bytes("from")) + " -> " : "",
               printable(record.bytes("path")), record["held"].boolean() ? " (held)" : "");
  }
  return other_fields(record);
}

}  // namespace remand
