#include "review/change.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/path.hpp"
#include "review/git_paths.hpp"
#include "review/renames.hpp"

namespace remand {
namespace {

constexpr std::array<std::string_view, 4> kind_names{"added", "modified", "deleted", "renamed"};

bool is_implied_directory(const Entry& entry, const Entry* next) {
  if (next == nullptr || next->root != entry.root || !is_below(next->path, entry.path) || entry.marks.hidden)
    return false;
  if (entry.before.is_directory()) return !entry.after.exists();
  const mode_t permissions = entry.after.mode & 07777;
  return !entry.before.exists() &&
         (permissions == 0755 || permissions == 0775 || permissions == 0750 || permissions == 0700);
}

void flag_marks(Change& change) {
  const Marks& marks = change.entry->marks;
  if (marks.hidden) {
    change.flags.push_back({"hidden",
                            change.before().is_directory()
                                ? "a hidden path lies in this directory and would go with it"
                                : "the path is hidden, so the workload never saw what this would replace",
                            true});
  }
  if (marks.masked)
    change.flags.push_back(
        {"masked", "the workload saw this file without its credentials, which this would drop", true});
  if (change.after().is_special())
    change.flags.push_back({"special-file", cat("a ", change.after().type_name(), " is never applied"), true});
  if (marks.no_base)
    change.flags.push_back(
        {"host-changed",
         "the host changed this path while the sandbox ran, so the workload's starting point is unknown"});
}

Json to_json(const FileState& state) {
  if (!state.exists()) return {};
  Json json = Json::object({{"type", state.type_name()}, {"mode", to_octal(state.mode & 07777)}});
  if (state.has_content()) json.set("size", state.content.size).set("digest", to_hex(state.content.digest));
  return json;
}

}  // namespace

std::string_view Change::kind_name() const { return kind_names.at(static_cast<std::size_t>(kind)); }

bool Change::is_held() const {
  return std::any_of(flags.begin(), flags.end(), [](const Flag& flag) { return flag.holds; });
}

std::vector<Change> list_changes(const ChangeSet& set, const Findings& findings) {
  std::map<const Entry*, std::vector<Flag>> found;
  for (const auto& [entry, rule, reason] : findings) found[&set.entries.at(entry)].push_back({rule, reason, true});
  std::vector<Change> changes;
  GitPaths git_paths(set);
  for (const Entry& entry : set.entries) {
    const bool has_findings = found.contains(&entry);
    if (!has_findings && is_implied_directory(entry, &entry == &set.entries.back() ? nullptr : &entry + 1)) continue;
    Change change{.entry = &entry, .is_git_data = git_paths.is_data(entry)};
    if (has_findings) change.flags = found[&entry];
    if (!entry.before.exists()) change.kind = Change::Kind::added;
    if (!entry.after.exists()) change.kind = Change::Kind::deleted;
    flag_marks(change);
    changes.push_back(std::move(change));
  }
  pair_renames(set, changes);
  return changes;
}

bool is_allowed(const ChangeSet& set, const Change& change, const Strings& allowances) {
  if (change.after().is_special()) return false;
  const std::string name = set.name_of(*change.entry);
  return std::all_of(change.flags.begin(), change.flags.end(),
                     [&](const Flag& flag) { return !flag.holds || contains(allowances, flag.rule); }) ||
         std::any_of(allowances.begin(), allowances.end(),
                     [&](const auto& pattern) { return glob_covers(pattern, name); });
}

Json to_json(const ChangeSet& set, const Change& change) {
  Json json = Json::object();
  json.set_bytes("path", set.name_of(*change.entry)).set("kind", change.kind_name());
  if (change.source != nullptr) json.set_bytes("from", set.name_of(*change.source));
  Json flags = Json::array();
  for (const auto& flag : change.flags)
    flags.push(Json::object({{"rule", flag.rule}, {"reason", flag.reason}, {"holds", flag.holds}}));
  json.set("held", change.is_held())
      .set("flags", std::move(flags))
      .set("before", to_json(change.before()))
      .set("after", to_json(change.after()));
  return json;
}

Json to_json(const ChangeSet& set, const std::vector<Change>& changes) {
  std::string text = "[";
  for (const auto& change : changes) append(text, text.size() > 1 ? "," : "", to_json(set, change).dump());
  return Json::serialised(std::move(text += ']'));
}

std::string tally(const std::vector<Change>& changes) {
  std::array<std::size_t, kind_names.size()> counts{};
  std::size_t git_data = 0;
  for (const auto& change : changes)
    ++(change.is_git_data ? git_data : counts.at(static_cast<std::size_t>(change.kind)));
  Strings parts;
  for (std::size_t kind = 0; kind < counts.size(); ++kind) {
    if (counts[kind] != 0) parts.push_back(cat(counts[kind], ' ', kind_names[kind]));
  }
  if (git_data != 0) parts.push_back(cat(parts.empty() ? "" : "and ", counted(git_data, "file"), " of git's own data"));
  return parts.empty() ? "no changes" : join(parts, ", ");
}

std::string title_of(const ChangeSet& set, const Change& change) {
  const bool is_directory = (change.after().exists() ? change.after() : change.before()).is_directory();
  return cat(change.source != nullptr ? printable(set.name_of(*change.source)) + " -> " : "",
             printable(set.name_of(*change.entry)), is_directory ? "/" : "");
}

}  // namespace remand
