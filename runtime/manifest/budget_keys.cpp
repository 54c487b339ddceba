#include "manifest/budget_keys.hpp"

#include <array>

#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

std::uint64_t read_duration(const Field& field) {
  const auto milliseconds = field.is_text() ? parse_duration(field.text()) : std::nullopt;
  if (!milliseconds || *milliseconds == 0) {
    field.refuse(cat(field.json().dump().substr(0, 80),
                     " is not a duration above zero, such as \"500ms\", \"30s\" or \"1h30m\""));
  }
  return *milliseconds;
}

std::uint64_t read_size(const Field& field) {
  const auto bytes = parse_size(field.is_text() ? field.text() : field.json().dump());
  if (!bytes || *bytes == 0) {
    field.refuse(
        cat(field.json().dump().substr(0, 80), " is not a size above zero, such as \"512KiB\", \"16MiB\" or \"2GB\""));
  }
  return *bytes;
}

Json write_duration(std::uint64_t milliseconds) { return format_duration(milliseconds); }
Json write_size(std::uint64_t bytes) { return format_size(bytes); }

struct BudgetKey {
  std::string_view name;
  std::optional<std::uint64_t> Budgets::*member;
  std::uint64_t (*read)(const Field&);
  Json (*write)(std::uint64_t);
};

constexpr std::array keys{
    BudgetKey{"wall", &Budgets::wall_ms, read_duration, write_duration},
    BudgetKey{"output", &Budgets::output_bytes, read_size, write_size},
};

Strings key_names() {
  Strings names;
  for (const auto& key : keys) names.emplace_back(key.name);
  return names;
}

}  // namespace

void read_budgets(const Field& object, Budgets& budgets) {
  const Strings unbuilt{"cpu_time",       "cpus",   "memory",   "processes", "disk",
                        "require_cgroup", "upload", "download", "idle",      "lifetime"};
  Strings known = key_names();
  known.insert(known.end(), unbuilt.begin(), unbuilt.end());
  object.allow_keys(known);
  for (const auto& name : unbuilt) {
    if (const auto field = object.find(name)) refuse_unbuilt(*field);
  }
  for (const auto& key : keys) {
    if (const auto field = object.find(key.name)) budgets.*key.member = key.read(*field);
  }
}

void remove_budget(const Field& name, Budgets& budgets) {
  auto& budget = budgets.*keys.at(name.one_of(key_names())).member;
  if (!budget) name.refuse(cat("no budget \"", name.text(), "\" is inherited"));
  budget.reset();
}

Json to_json(const Budgets& budgets) {
  Json json = Json::object();
  for (const auto& key : keys) {
    if (const auto& value = budgets.*key.member) json.set(key.name, key.write(*value));
  }
  return json;
}

void refuse_unbuilt(const Field& field) {
  fail(code::unsupported, field.where(),
       ": not supported by this version of remand, which refuses what it cannot enforce");
}

}  // namespace remand
