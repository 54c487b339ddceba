#include "review/rules.hpp"

#include <unistd.h>

#include <optional>
#include <utility>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/formats/field.hpp"
#include "base/path.hpp"
#include "base/system/process.hpp"

namespace remand {
namespace {

// One string may stand for a list of one.
std::vector<Field> strings_at(const Field& object, std::string_view key) {
  const auto member = object.find(key);
  return member && member->is_text() ? std::vector{*member} : object.list(key);
}

void read_texts(const Field& object, std::string_view key, Strings& texts) {
  for (const auto& item : strings_at(object, key)) texts.push_back(item.nonempty_text());
}

// In version 1 a pattern matched at any depth, and files too, wherever its slashes stood.
std::string pattern_from_version_1(std::string_view pattern) {
  pattern = pattern.substr(0, pattern.find_last_not_of('/') + 1);
  return cat(pattern.starts_with('/') || pattern.starts_with("./") ? "" : "**/", pattern);
}

void read_paths(const Field& object, std::string_view key, std::int64_t version, PatternSet& paths) {
  for (const auto& item : strings_at(object, key)) {
    const std::string& pattern = item.nonempty_text();
    if (trim(pattern) != pattern) item.refuse("starts or ends with a blank");
    if (pattern.starts_with('!')) item.refuse("a pattern cannot be negated; use \"except\"");
    if (pattern.starts_with("~/")) item.refuse("must be a path within the workspace");
    if (const auto fault = pattern_fault(pattern)) item.refuse(*fault);
    paths.add(version == 1 ? pattern_from_version_1(pattern) : pattern);
  }
}

enum class Origin : std::uint8_t { shipped, user };

void read_expressions(const Field& object, std::string_view key, Origin origin, LinePatterns& patterns) {
  for (const auto& item : strings_at(object, key)) {
    const auto fault = origin == Origin::user ? LinePatterns::fault_in(item.nonempty_text()) : std::nullopt;
    if (fault) item.refuse(cat("not a valid regular expression: ", *fault));
    patterns.add(item.text());
  }
}

Rule read_rule(const Field& field, std::int64_t version, Origin origin) {
  const Strings conditions{"paths", "kinds", "is", "adds", "removes", "keys"};
  Strings known{"id", "then", "reason", "except", "outside", "at_least", "history"};
  known.insert(known.end(), conditions.begin(), conditions.end());
  field.allow_keys(known);
  Rule rule{.id = field.require("id").nonempty_text(),
            .reason = field.require("reason").nonempty_text(),
            .holds = field.require("then").one_of({"flag", "hold"}) == 1};
  read_paths(field, "paths", version, rule.paths);
  read_paths(field, "except", version, rule.except);
  read_paths(field, "outside", version, rule.outside);
  for (const auto& kind : strings_at(field, "kinds")) {
    kind.one_of({"added", "modified", "deleted"});
    rule.kinds.push_back(kind.text());
  }
  if (const auto trait = field.find("is")) {
    rule.trait =
        static_cast<Rule::Trait>(1 + trait->one_of({"setuid", "link-out", "new-executable", "binary", "invisible"}));
  }
  read_expressions(field, "adds", origin, rule.adds);
  read_expressions(field, "removes", origin, rule.removes);
  read_texts(field, "keys", rule.keys);
  if (const auto least = field.find("at_least")) rule.at_least = least->integer(1, INT32_MAX);
  if (const auto history = field.find("history")) rule.reads_history = history->boolean();

  if (rule.paths.empty() && rule.kinds.empty() && rule.goes_by_name())
    field.refuse(cat("a rule needs a condition: one of ", join(conditions, ", ")));
  if (rule.reads_history && rule.adds.empty()) field.refuse("\"history\" needs \"adds\"");
  return rule;
}

void read_document_into(std::string_view text, std::string_view name, Origin origin, Rules& rules) {
  const Json json = Json::parse(text, name, code::invalid_rules);
  const Field document(json, name);
  document.check_version(rules_format_version);
  const auto stated = document.find("version");
  const std::int64_t version = stated ? stated->integer(1, rules_format_version) : 1;
  document.allow_keys({"version", "rules", "fold", "packages", "git_config"});
  const std::vector<Field> listed = document.list("rules");
  // A rule is large, so growing the list would cost as much as reading it. The manifest may add one.
  rules.rules.reserve(rules.rules.size() + listed.size() + 1);
  for (const Field& rule : listed) rules.rules.push_back(read_rule(rule, version, origin));
  read_paths(document, "fold", version, rules.folded);
  read_texts(document, "packages", rules.package_folders);
  if (const auto config = document.find("git_config")) {
    config->allow_keys({"safe", "safe_if_new"});
    read_texts(*config, "safe", rules.safe_settings);
    read_texts(*config, "safe_if_new", rules.safe_new_settings);
  }
}

Strings user_files() {
  Strings files;
  const auto home = environment_value("HOME");
  const std::string config = environment_value("XDG_CONFIG_HOME").value_or(home ? join_path(*home, ".config") : "");
  const std::string usual = join_path(config, "remand/review.json");
  // A relative one would be found in the workspace.
  if (usual.starts_with('/') && ::access(usual.c_str(), F_OK) == 0) files.push_back(usual);
  const std::string named = environment_value("REMAND_REVIEW_RULES").value_or("");
  for (const auto path : split(named, ':')) {
    if (!path.empty()) files.emplace_back(path);
  }
  return files;
}

std::optional<Rules>& preloaded_rules() {
  thread_local std::optional<Rules> rules;
  return rules;
}

}  // namespace

bool Rule::excuses(const PathNames& path) const {
  const auto folder = outside.find(path);
  return except.covers(path) || (folder && *folder < paths.find(path).value_or(SIZE_MAX));
}

void add_rules(std::string_view text, std::string_view name, Rules& rules) {
  read_document_into(text, name, Origin::user, rules);
}

void preload_rules() {
  auto& rules = preloaded_rules();
  if (rules) return;
  read_document_into(embedded_json("policies", "review").value(), "policies/review.json", Origin::shipped,
                     rules.emplace());
}

Rules load_rules() {
  preload_rules();
  Rules rules = std::exchange(preloaded_rules(), std::nullopt).value();
  for (const auto& path : user_files()) {
    try {
      add_rules(read_document(path), path, rules);
    } catch (const Error& error) {
      fail(code::invalid_rules, "the review rules: ", error.what());
    }
    rules.files.push_back(real_path(path).value_or(path));
  }
  return rules;
}

}  // namespace remand
