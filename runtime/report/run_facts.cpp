#include "report/run_facts.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "audit/log.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

// Any part of a manifest, without JSON's punctuation. What is empty or absent gives nothing.
std::string in_words(const Json& value) {
  if (value.is(Json::Kind::string) || value.is(Json::Kind::null)) return value.text();
  if (!value.is(Json::Kind::array) && !value.is(Json::Kind::object)) return value.dump();
  Strings parts;
  for (std::size_t at = 0; at < value.items().size(); ++at) {
    const std::string part = in_words(value.items()[at]);
    if (!part.empty()) parts.push_back(value.keys().empty() ? part : cat(value.keys()[at], ": ", part));
  }
  return join(parts, ", ");
}

std::string describe_mount(const Json& mount) {
  const std::string& source = mount["source"].text();
  return cat(mount["path"].text(), " (", mount["mode"].text(), source.empty() ? "" : ", from ", source, ')');
}

// Of a variable only the name, since the page is made to be passed on.
Strings describe_grant(std::string_view key, const Json& value) {
  if (key == "workspace") return {describe_mount(value)};
  if (key == "env") return {in_words(Json::object({{"set", value["set"].keys()}, {"pass", value["pass"]}}))};
  if (!value.is(Json::Kind::array)) return {in_words(value)};
  Strings lines;
  for (const Json& item : value.items()) {
    if (key == "secrets") {
      const std::string hosts = in_words(item["hosts"]);
      lines.push_back(cat(item["name"].text(), hosts.empty() ? "" : " for ", hosts,
                          item.find("deliver") != nullptr ? cat(" (", in_words(item["deliver"]), ')') : ""));
    } else {
      lines.push_back(key == "mounts" ? describe_mount(item) : in_words(item));
    }
  }
  return lines;
}

std::string describe_count(std::uint64_t count) { return cat(count); }

std::string describe_time(std::uint64_t milliseconds) {
  return milliseconds < 1000      ? cat(milliseconds, " ms")
         : milliseconds < 120'000 ? cat(milliseconds / 1000, '.', milliseconds % 1000 / 100, " s")
                                  : format_duration(milliseconds / 1000 * 1000);
}

struct Budget {
  std::string_view name;
  // The keys in the result's `usage` or `network`, and in its `limits`.
  std::string_view used;
  std::string_view limit;
  std::string (*describe)(std::uint64_t);
};

constexpr std::array budgets{
    Budget{"wall", "wall_ms", "wall_ms", describe_time},
    Budget{"cpu_time", "cpu_ms", "cpu_ms", describe_time},
    Budget{"memory", "peak_memory_bytes", "memory_bytes", describe_size},
    Budget{"processes", "peak_processes", "processes", describe_count},
    Budget{"disk", "peak_disk_bytes", "disk_bytes", describe_size},
    Budget{"output", "output_bytes", "output_bytes", describe_size},
    Budget{"upload", "upload_bytes", "upload_bytes", describe_size},
    Budget{"download", "download_bytes", "download_bytes", describe_size},
};

}  // namespace

void write_grants(Markup& page, const Json& manifest) {
  // That these grant nothing is worth saying.
  const Strings always{"workspace", "egress", "secrets", "mounts"};
  Strings keys = always;
  std::copy_if(manifest.keys().begin(), manifest.keys().end(), std::back_inserter(keys),
               [&](const auto& key) { return !contains(always, key) && key != "version" && key != "budgets"; });
  page.write("<table class=facts>");
  for (const auto& key : keys) {
    Strings lines = describe_grant(key, manifest[key]);
    std::erase(lines, "");
    if (lines.empty() && !contains(always, key)) continue;
    page.write("<tr><th>", key, "<td>", lines.empty() ? "<span class=quiet>none</span>" : "");
    for (const auto& line : lines) page.write("<div>", line, "</div>");
  }
  page.write("</table>\n");
}

void write_budgets(Markup& page, const Json& ending) {
  page.write("<table class=facts>");
  for (const Budget& budget : budgets) {
    const Json* used = ending["usage"].find(budget.used);
    if (used == nullptr) used = ending["network"].find(budget.used);
    const std::int64_t limit = ending["limits"][budget.limit].integer();
    if (used == nullptr && limit <= 0) continue;
    page.write(ending["budget"].text() == budget.name ? "<tr class=held>" : "<tr>", "<th>", budget.name, "<td>");
    if (used != nullptr) page.write(budget.describe(used->integer()), " ");
    if (limit <= 0) {
      page.write("<span class=quiet>no limit</span>");
      continue;
    }
    page.write("<span class=quiet>", used != nullptr ? "of " : "at most ", budget.describe(limit), ", by ",
               ending["enforcement"][budget.name].text(), "</span>");
    if (used != nullptr) page.write("<meter max=", limit, " value=", used->integer(), "></meter>");
  }
  page.write("</table>\n");
}

void write_timeline(Markup& page, const Dir& folder) {
  // Counted by type, so that a flood of commands cannot push a denial off the page.
  constexpr std::size_t most_of_a_type = 300;
  constexpr std::size_t longest_line = 500;
  std::map<std::string, std::size_t> counts;
  page.write("<table class=facts>");
  try {
    read_audit_log(folder, [&](std::string_view, const Json& record) {
      const std::string& type = record["type"].text();
      if (type == "change" || ++counts[type] > most_of_a_type) return;
      const std::string& time = record["time"].text();
      const std::string line = describe_record(record);
      page.write(type == "deny" || type == "budget" ? "<tr class=held>" : "<tr>", "<td><time title=\"", time, "\">",
                 time.substr(std::min<std::size_t>(time.size(), 11), 8), "</time><th>", type, "<td>",
                 line.substr(0, longest_line), line.size() > longest_line ? " &hellip;\n" : "\n");
    });
  } catch (const Error& error) {
    if (error.code() != code::damaged) throw;
    page.write("<tr class=held><td colspan=3>", std::string_view(error.what()));
  }
  for (const auto& [type, count] : counts) {
    if (count > most_of_a_type)
      page.write("<tr><td><th>", type, "<td>", count - most_of_a_type, " more: <code>remand audit</code> has all");
  }
  page.write("</table>\n");
}

}  // namespace remand
