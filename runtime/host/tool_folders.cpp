#include "host/tool_folders.hpp"

#include <algorithm>

#include "base/dir.hpp"
#include "base/path.hpp"
#include "base/system/shortage.hpp"
#include "base/units.hpp"
#include "host/knowledge.hpp"
#include "host/locate.hpp"

namespace remand {
namespace {

// "$NAME/rest" gives the name and "/rest".
std::pair<std::string, std::string_view> split_variable(std::string_view path) {
  const std::size_t end = std::min(path.find('/'), path.size());
  return {std::string(path.substr(1, end - 1)), path.substr(end)};
}

std::string from_variables(const std::string& name, const KnownFolder& known) {
  auto value = environment_value(name.c_str());
  for (const std::string& alias : known.aliases) value = value ? value : environment_value(alias.c_str());
  if (known.option.empty() || !value) return value.value_or("");
  for (const auto word : words(*value)) {
    if (word.starts_with(known.option)) return std::string(word.substr(known.option.size()));
  }
  return "";
}

std::string without_xml_comments(std::string_view text) {
  std::string kept;
  for (std::size_t start = 0; (start = text.find("<!--")) != std::string_view::npos;) {
    kept += text.substr(0, start);
    text.remove_prefix(std::min(text.find("-->", start), text.size()));
  }
  return cat(kept, text);
}

}  // namespace

std::string setting_in(std::string_view text, std::string_view key) {
  if (!contains(text, key)) return "";
  if (const std::string tag = cat('<', key, '>'); contains(text, tag)) {
    const std::string xml = without_xml_comments(text);
    const std::string_view rest = std::string_view(xml).substr(std::min(xml.find(tag), xml.size()));
    return rest.empty() ? "" : std::string(trim(rest.substr(tag.size(), rest.find('<', 1) - tag.size())));
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string_view found;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    const std::size_t start = line.find_first_not_of(" \t=:", key.size());
    if (!line.starts_with(key) || start == key.size() || start == std::string_view::npos) continue;
    line.remove_prefix(start);
    const bool is_quoted = line[0] == '"' || line[0] == '\'';
    found = is_quoted ? line.substr(1, line.find(line[0], 1) - 1) : trim(line.substr(0, line.find(" #")));
  }
  return std::string(found);
}

std::string with_home(std::string_view path, std::string_view home) {
  for (const std::string_view spelling : {"~/", "$HOME/", "${HOME}/", "${user.home}/", "${env.HOME}/"}) {
    if (path.starts_with(spelling)) return join_path(home, path.substr(spelling.size()));
  }
  return std::string(path);
}

std::string ToolFolders::expand(std::string_view path) {
  if (!path.starts_with('$')) return expand_home(path, facts_.home.path);
  const auto [name, rest] = split_variable(path);
  return cat(place_of(name).path, rest);
}

std::string ToolFolders::usual(std::string_view path) const {
  if (!path.starts_with('$')) return expand_home(path, facts_.home.path);
  const auto [name, rest] = split_variable(path);
  return cat(usual(host_knowledge().folders.at(name).usual), rest);
}

const ToolFolders::Place& ToolFolders::place_of(const std::string& name) {
  if (const auto found = places_.find(name); found != places_.end()) return found->second;
  const KnownFolder& known = host_knowledge().folders.at(name);
  std::string given = from_variables(name, known);
  given = with_home(given.empty() ? from_settings(known.files, known.key) : given, facts_.home.path);
  // Of a list, a tool writes to the first.
  std::string path = given.substr(0, given.find_first_of(":,"));
  if (path.starts_with('/')) path = normalise_path(path);
  if (path.empty() || (known.is_written && !can_be_written(path))) return places_[name] = {expand(known.usual), ""};
  return places_[name] = {path, given};
}

std::string ToolFolders::from_settings(const Strings& files, std::string_view key) {
  std::string value;
  for (const std::string& file : files) {
    const auto [text, is_new] = texts_.try_emplace(file);
    if (is_new) {
      const std::string path = expand(file);
      text->second = mode_at(path) ? read_file(path, mebibyte).value_or("") : "";
      // Somebody who keeps their settings in the workspace must not have the workload choose what is mounted.
      if (!text->second.empty() && is_in_workloads_reach(path, facts_)) text->second.clear();
    }
    if (std::string found = setting_in(text->second, key); !found.empty()) value = std::move(found);
  }
  return value;
}

// Inside, that is. An overlay cannot change another owner's files.
bool ToolFolders::can_be_written(const std::string& path) const {
  if (!path.starts_with('/') || is_within(path, facts_.mounts.at(0).source.path)) return true;
  if (is_in_system(path, facts_) || is_kernel_folder(path) || is_within(path, "/run/remand")) return false;
  Status status{};
  return !is_found(::stat(path.c_str(), &status) == 0, path) || status.st_uid == facts_.caller.ids.user;
}

void ToolFolders::announce(HostFacts& facts) {
  for (const auto& [name, known] : host_knowledge().folders) {
    const Place& place = place_of(name);
    const bool is_moved = !place.given.empty() && !known.stays;
    if (is_moved && known.is_written && place.path.starts_with('/')) facts.tool_folders.push_back(place.path);
    if (is_moved && (known.tell.empty() || (known.option.empty() && environment_value(name.c_str()))))
      facts.environment.emplace(name, place.given);
    const bool must_tell =
        !known.tell.empty() && (is_moved || (!known.told_beside.empty() &&
                                             mode_at(join_path(facts.mounts.at(0).source.path, known.told_beside))));
    if (must_tell && place.path.find_first_of("<&\n") == std::string::npos) {
      std::string text = known.text;
      facts.home_files.push_back({known.tell, text.replace(text.find("{}"), 2, place.path)});
    }
  }
  std::sort(facts.tool_folders.begin(), facts.tool_folders.end(), in_tree_order);
}

}  // namespace remand
