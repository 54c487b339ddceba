#include "host/git_settings.hpp"

#include <algorithm>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "git/config.hpp"
#include "host/knowledge.hpp"

namespace remand {
namespace {

class GlobalConfig {
 public:
  GlobalConfig(std::string home, std::optional<std::string> git_directory)
      : home_(std::move(home)), git_directory_(std::move(git_directory)) {}

  void read(const std::string& path, int depth_left = 10) {
    const auto text = depth_left > 0 ? read_file(path, mebibyte) : std::nullopt;
    if (!text) return;
    for (auto& setting : git::parse_config(*text).settings) {
      const bool includes =
          setting.section == "include" || (setting.section == "includeif" && holds(setting.subsection, path));
      if (includes && setting.name == "path" && setting.value) {
        const std::string included = expand_home(*setting.value, home_);
        read(included.starts_with('/') ? included : join_path(parent_of(path), included), depth_left - 1);
      } else {
        settings_.push_back(std::move(setting));
      }
    }
  }

  const git::Config& settings() const { return settings_; }

 private:
  // Only the conditions on the git directory, which people use to keep work and private names apart.
  bool holds(std::string_view condition, const std::string& file) const {
    const bool ignores_case = condition.starts_with("gitdir/i:");
    if (!git_directory_ || (!ignores_case && !condition.starts_with("gitdir:"))) return false;
    std::string pattern = expand_home(condition.substr(condition.find(':') + 1), home_);
    if (pattern.starts_with("./")) pattern = join_path(parent_of(file), pattern.substr(2));
    if (!pattern.starts_with('/')) pattern.insert(0, "**/");
    if (pattern.ends_with('/')) pattern += "**";
    return ignores_case ? glob_matches(lowercase(pattern), lowercase(*git_directory_))
                        : glob_matches(pattern, *git_directory_);
  }

  std::string home_;
  std::optional<std::string> git_directory_;
  git::Config settings_;
};

std::string settings_folder(const std::string& home) {
  return join_path(environment_value("XDG_CONFIG_HOME").value_or(join_path(home, ".config")), "git");
}

}  // namespace

git::Config global_git_settings(const std::string& home, const std::optional<std::string>& git_directory) {
  GlobalConfig global(home, git_directory);
  if (const auto chosen = environment_value("GIT_CONFIG_GLOBAL")) {
    global.read(*chosen);
  } else {
    global.read(join_path(settings_folder(home), "config"));
    global.read(join_path(home, ".gitconfig"));
  }
  return global.settings();
}

void survey_git_settings(const std::optional<std::string>& git_directory, HostFacts& facts) {
  const std::string& home = facts.home.path;
  const git::Config global = global_git_settings(home, git_directory);
  const auto& wanted = host_knowledge()["git_settings"].items();
  git::Config kept;
  std::copy_if(global.begin(), global.end(), std::back_inserter(kept), [&](const git::Setting& setting) {
    const std::string key = setting.key();
    return std::any_of(wanted.begin(), wanted.end(),
                       [&](const Json& pattern) { return glob_matches(pattern.text(), key); });
  });
  // Every other owner looks foreign inside, and a repository there can do no more than the workload can.
  kept.push_back({"safe", "", "directory", "*"});
  facts.home_files.push_back({".gitconfig", git::format_config(kept)});

  for (const auto& [key, name] :
       {std::pair{"core.excludesfile", "ignore"}, std::pair{"core.attributesfile", "attributes"}}) {
    const std::string path =
        expand_home(git::config_value(global, key).value_or(join_path(settings_folder(home), name)), home);
    auto text = path.starts_with('/') ? read_file(path, mebibyte) : std::nullopt;
    if (text) facts.home_files.push_back({join_path(".config/git", name), std::move(*text)});
  }
}

}  // namespace remand
