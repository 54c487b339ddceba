#include "host/toolchains.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/dir.hpp"
#include "base/path.hpp"
#include "base/system/shortage.hpp"
#include "base/units.hpp"
#include "host/locate.hpp"
#include "host/masks/masks.hpp"
#include "host/masks/secret_values.hpp"

namespace remand {
namespace {

// A longer file is a program in its own right, and only its first line names another.
constexpr std::size_t longest_wrapper = 2048;
// Each is opened at every start.
constexpr std::size_t most_scripts_read = 256;

bool is_executable_file(mode_t mode) { return S_ISREG(mode) && (mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0; }

// By the types in the listing, which spares a look at each of a thousand programs.
Strings symlinks_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  Strings links;
  if (!is_found(listing != nullptr, folder)) return links;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) links.push_back(join_path(folder, entry->d_name));
  }
  return links;
}

// The interpreter, and the paths in the lines that hand the script's work on.
Strings paths_run_by(std::string_view script, const std::string& home) {
  Strings paths;
  if (!script.starts_with("#!")) return paths;
  const auto lines = split(script.substr(2), '\n');
  for (const auto& line : std::span(lines).first(script.size() < longest_wrapper ? lines.size() : 1)) {
    if (&line != lines.data() && (trim(line).starts_with('#') || (!contains(line, "exec") && !contains(line, "$@"))))
      continue;
    for (const auto word : words(line)) {
      std::string plain(word);
      std::erase_if(plain, [](char letter) { return letter == '"' || letter == '\''; });
      if (std::string path = with_home(plain, home); path.starts_with('/')) paths.push_back(std::move(path));
    }
  }
  return paths;
}

bool is_code_for_an_interpreter(std::string_view path) {
  return contains({".js", ".mjs", ".cjs", ".jar", ".py", ".rb", ".phar"},
                  path.substr(std::min(path.rfind('.'), path.size())));
}

bool is_python_name(std::string_view name) { return name.starts_with("python") || name.starts_with("pypy"); }

// The top-level names in `import a.b, c as d` and `from a.b import c`.
Strings modules_imported_by(std::string_view script) {
  Strings names;
  for (const auto line : split(script, '\n')) {
    const std::string_view text = trim(line);
    if (!text.starts_with("import ") && !text.starts_with("from ")) continue;
    const auto parts = split(text.substr(text.find(' ')), ',');
    for (const auto& part : std::span(parts).first(text.starts_with("from ") ? 1 : parts.size())) {
      const std::string_view name = trim(part).substr(0, trim(part).find_first_of(" .;#/"));
      if (!name.empty()) names.emplace_back(name);
    }
  }
  return names;
}

// Python itself knows its installation by this file.
bool holds_python_library(const std::string& prefix) {
  Strings closed;
  const Strings found = expand_pattern(prefix, "lib/py*/os.py", closed, Spelling::exact);
  return std::any_of(found.begin(), found.end(), [](const std::string& path) { return mode_at(path).has_value(); });
}

}  // namespace

bool ToolchainSurvey::is_new(std::string_view purpose, const std::string& path) {
  return seen_.insert(cat(purpose, path)).second;
}

void ToolchainSurvey::add(const std::string& path) {
  auto located = is_new("part", path) ? locate_harmless(path, facts_) : std::nullopt;
  if (located && (S_ISDIR(located->found.mode) || S_ISREG(located->found.mode)))
    facts_.toolchains.push_back(adopt(std::move(*located), facts_));
}

void ToolchainSurvey::add_callers(const Strings& further_folders) {
  const std::string search_path = environment_value("PATH").value_or("");
  for (const auto entry : split(search_path, ':')) add_folder_of_programs(std::string(entry));
  for (const std::string& folder : further_folders) add_folder_of_programs(folder);
  for (const std::string& name : host_knowledge().prefix_environment) {
    if (const auto prefix = environment_value(name.c_str())) add_folder_of_programs(join_path(*prefix, "bin"));
  }
  const std::string library_path = environment_value("LD_LIBRARY_PATH").value_or("");
  for (const auto entry : split(library_path, ':')) {
    if (contains(entry, "/lib")) add(std::string(entry));
  }
  const std::size_t before = facts_.toolchains.size();
  for (const std::string& folder : host_knowledge().installations) add(folders_.expand(folder));
  if (facts_.toolchains.size() > before) copy_version_files();

  // Debian's /etc/profile, among others, sets a PATH of its own. The caller's profile, which undoes that, is not
  // inside.
  const auto entries = split(search_path, ':');
  const auto is_usual = [](std::string_view entry) {
    return contains({"/usr/local/bin", "/usr/bin", "/bin", "/usr/local/games", "/usr/games"}, entry);
  };
  const std::string& inside = facts_.environment["PATH"];
  if (inside == search_path && std::all_of(entries.begin(), entries.end(), is_usual)) return;
  std::string quoted;
  for (const char letter : inside) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  facts_.home_files.push_back({".profile", cat("export PATH='", quoted, "'\n")});
}

void ToolchainSurvey::add_folder_of_programs(const std::string& entry) {
  // The distribution's own programs need nothing but the system.
  if (contains({"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, entry)) return;
  const auto located = locate_harmless(entry, facts_);
  if (!located || !S_ISDIR(located->found.mode) || is_within(located->found.path, facts_.mounts.at(0).source.path))
    return;
  const std::string folder = adopt(*located, facts_).path;
  if (!is_new("programs", folder)) return;
  if (!is_in_system(folder, facts_)) {
    const std::string prefix(parent_of(folder));
    const bool is_callers_own = prefix == facts_.home.path || prefix == join_path(facts_.home.path, ".local");
    const bool is_installed = add_manager_of(normalise_path(entry)) || add_manager_of(folder) ||
                              (contains(Strings{"bin", "condabin"}, name_of(folder)) && add_prefix(prefix));
    if (is_installed && !is_callers_own) {
      add(folder);
    } else {
      add_loose_folder(folder);
    }
  }
  add_linked_programs(folder);
}

// People keep anything beside their scripts.
void ToolchainSurvey::add_loose_folder(const std::string& folder) {
  add(folder);
  facts_.loose_folders.push_back(folder);
  const Dir listing = Dir::try_open(folder);
  static const PatternSet private_names(host_knowledge().never_suggested);
  std::size_t scripts = 0;
  for (const auto& [name, is_directory] : listing.list()) {
    const std::string path = join_path(folder, name);
    if (private_names.matches(PathNames(name), is_directory) && !is_executable_file(mode_at(path).value_or(0))) {
      facts_.hidden.push_back(path);
    } else if (!is_directory && ++scripts <= most_scripts_read) {
      add_what_script_runs(path);
    }
  }
}

// Installers put a symlink into a folder on PATH, and the program somewhere else.
void ToolchainSurvey::add_linked_programs(const std::string& folder) {
  for (const std::string& link : symlinks_in(folder)) {
    // One to a neighbour leads no further than that neighbour does.
    if (contains(link_text(link).value_or(""), "/")) add_program(link);
  }
}

void ToolchainSurvey::add_program(const std::string& path) {
  auto located = is_new("program", path) ? locate_harmless(path, facts_) : std::nullopt;
  if (!located ||
      !(is_executable_file(located->found.mode) || (S_ISREG(located->found.mode) && is_code_for_an_interpreter(path))))
    return;
  const std::string program = adopt(std::move(*located), facts_).path;
  // A Python environment's interpreter is a symlink, and finds the environment by the name that it was given.
  const std::string environment(parent_of(parent_of(path)));
  if (is_python_name(name_of(path)) && mode_at(join_path(environment, "pyvenv.cfg"))) add_prefix(environment);
  if (is_in_system(program, facts_) || is_within(program, facts_.mounts.at(0).source.path)) return;
  const std::string folder(parent_of(program));
  if (const std::size_t packages = program.find("/node_modules/"); packages != std::string::npos) {
    add(program.substr(0, packages) + "/node_modules");
  } else if (!add_manager_of(program)) {
    add_prefix(name_of(folder) == "bin" ? std::string(parent_of(folder)) : folder);
  }
  add(program);
  const std::string start = add_what_script_runs(program);
  if (start.starts_with("#!") && contains(start.substr(0, start.find('\n')), "python")) add_modules_beside(program);
}

// Python looks for modules beside the script's real path. The rest of that folder stays outside.
void ToolchainSurvey::add_modules_beside(const std::string& script) {
  if (!is_new("modules", script) || is_in_workloads_reach(script, facts_)) return;
  for (const std::string& name : modules_imported_by(read_file(script, 64 * kibibyte).value_or(""))) {
    const std::string path = join_path(parent_of(script), name);
    if (is_new("package", path) && mode_at(join_path(path, "__init__.py"))) {
      add(path);
      facts_.loose_folders.push_back(real_path_so_far(path));
    } else if (S_ISREG(mode_at(path + ".py").value_or(0))) {
      add(path + ".py");
      add_modules_beside(path + ".py");
    }
  }
}

std::string ToolchainSurvey::add_what_script_runs(const std::string& script) {
  if (!is_new("script", script)) return "";
  std::string start = read_file(script, longest_wrapper).value_or("");
  Strings paths = paths_run_by(start, facts_.home.path);
  std::erase_if(paths, [](const std::string& path) { return is_below(path, "/usr/bin") || is_below(path, "/bin"); });
  if (paths.empty() || is_in_workloads_reach(script, facts_)) return start;
  for (const std::string& path : paths) add_program(path);
  return start;
}

bool ToolchainSurvey::add_manager_of(const std::string& path) {
  for (const KnownManager& manager : host_knowledge().managers) {
    const std::string root = folders_.expand(manager.root);
    if (!root.starts_with('/') || !is_within(path, root)) continue;
    if (!is_new("manager", root)) return true;
    for (const std::string& part : manager.parts.empty() ? Strings{manager.root} : manager.parts)
      add(folders_.expand(part));
    const std::string real = real_path_so_far(root);
    mask_leftovers(real, manager.leftovers, facts_);
    if (manager.parts.empty() || contains(manager.parts, manager.root))
      mask_leftovers(real, host_knowledge().toolchain_leftovers, facts_);
    for (const std::string& file : manager.settings)
      copy_settings(folders_.expand(file),
                    file.starts_with("$XDG_CONFIG_HOME") ? folders_.usual(file) : folders_.expand(file));
    for (const std::string& link : manager.linked.empty() ? Strings() : symlinks_in(join_path(root, manager.linked))) {
      if (auto linked = locate_harmless(link, facts_))
        add_folder_of_programs(join_path(adopt(std::move(*linked), facts_).path, "bin"));
    }
    if (root != join_path(facts_.home.path, ".local/bin")) copy_version_files();
    return true;
  }
  return false;
}

// False for a folder that is no installation: one without libraries or data of its own.
bool ToolchainSurvey::add_prefix(const std::string& prefix) {
  const auto has = [&](std::string_view part) { return mode_at(join_path(prefix, part)).has_value(); };
  const Strings signs{"lib", "libexec", "share", "pyvenv.cfg", "node_modules"};
  if (std::none_of(signs.begin(), signs.end(), has)) return false;
  if (!is_new("prefix", prefix)) return true;
  for (const auto& part : host_knowledge().prefix_parts) add(join_path(prefix, part));
  if (prefix == facts_.home.path || prefix == join_path(facts_.home.path, ".local")) return true;
  for (const auto& part : host_knowledge().own_prefix_parts) {
    // Go compiles its standard library from "src". Anywhere else, that is the caller's own code.
    if (part != "src" || has("pkg/tool")) add(join_path(prefix, part));
  }
  mask_leftovers(real_path_so_far(prefix), host_knowledge().toolchain_leftovers, facts_);
  if (has("pyvenv.cfg")) add_program(join_path(prefix, "bin/python"));
  return true;
}

void ToolchainSurvey::add_interpreters(const Strings& environments) {
  for (const std::string& environment : environments) {
    // A symlink at a time, as far as they are the workspace's.
    std::string path = link_text(environment) ? environment : join_path(environment, "bin/python");
    const std::string_view rest = path == environment ? "bin/python" : "";
    for (int hops = 0; hops < 8 && is_within(path, facts_.mounts.at(0).source.path); ++hops) {
      const auto text = link_text(path);
      if (!text) break;
      path = normalise_path(text->starts_with('/') ? *text : join_path(parent_of(path), *text));
    }
    add_interpreter(join_path(path, rest));
  }
}

// The workspace chose the path, so it counts only if it is a Python in a manager's folder, or a whole installation.
void ToolchainSurvey::add_interpreter(const std::string& path) {
  const auto located = is_python_name(name_of(path)) ? locate_harmless(path, facts_) : std::nullopt;
  if (!located || !is_executable_file(located->found.mode) || is_in_workloads_reach(path, facts_)) return;
  const std::string folder = real_path_so_far(std::string(parent_of(path)));
  const std::string& program = located->found.path;
  const Strings& homes = host_knowledge().interpreter_homes;
  const auto holds_it = [&](const std::string& home) {
    const std::string place = folders_.expand(home);
    return place.starts_with('/') && is_below(folder, real_path_so_far(place));
  };
  if (is_in_system(folder, facts_) || std::any_of(homes.begin(), homes.end(), holds_it)) return add_program(path);
  const std::string prefix(parent_of(parent_of(program)));
  if (!is_python_name(name_of(program)) || !holds_python_library(prefix)) return;
  adopt(*located, facts_);
  for (const std::string& part : {program, join_path(prefix, "lib"), join_path(prefix, "include")}) add(part);
}

// A manager looks for them in each folder above the current one.
void ToolchainSurvey::copy_version_files() {
  if (!is_new("versions", "")) return;
  Strings folders{facts_.home.path};
  for (auto folder = parent_of(facts_.mounts.at(0).source.path); folder != "/"; folder = parent_of(folder)) {
    if (folder != facts_.home.path) folders.emplace_back(folder);
  }
  for (const std::string& folder : folders) {
    Status status{};
    // In a shared folder, a stranger could have put a symlink to any file of the caller's.
    if (!is_found(::stat(folder.c_str(), &status) == 0, folder) || status.st_uid != facts_.caller.ids.user ||
        (status.st_mode & S_IWOTH) != 0)
      continue;
    for (const std::string& name : host_knowledge().version_files)
      copy_settings(join_path(folder, name), join_path(folder, name));
  }
}

void ToolchainSurvey::copy_settings(const std::string& path, const std::string& inside) {
  const auto text = read_file(path, 64 * kibibyte);
  if (text && !is_in_workloads_reach(path, facts_)) facts_.private_files.push_back({inside, mask_secret_values(*text)});
}

}  // namespace remand
