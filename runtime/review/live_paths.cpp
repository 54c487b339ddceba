#include "review/live_paths.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <utility>

#include "base/path.hpp"
#include "base/system/process.hpp"
#include "git/config.hpp"
#include "host/git_settings.hpp"
#include "host/knowledge.hpp"
#include "review/git/git_directory.hpp"

namespace remand {
namespace {

// For each pattern of a rule.
constexpr std::size_t most_looks = 4096;

class LivePathFinder {
 public:
  LivePathFinder(const TreeView& view, std::uint32_t root, std::vector<LivePath>& found)
      : view_(view), root_(root), found_(found) {}

  void add_files(const Strings& files, const std::string& top, const std::string& what) {
    for (const auto& file : files) {
      if (top.empty() || !is_below(file, top)) continue;
      add(std::string(relative_to(file, top)), "manifest", cat("remand reads ", what, " from this file"));
    }
  }

  void add_aliases(const Rule& rule) {
    if (!rule.holds || !rule.goes_by_name()) return;
    for (const std::string& pattern : rule.paths.spellings()) {
      std::size_t looks_left = most_looks;
      if (!has_wildcard(pattern)) {
        if (may_exist(pattern)) follow(rule, pattern, looks_left);
        continue;
      }
      const std::string folder(parent_of(pattern));
      if (!may_exist(folder)) continue;
      const Resolution to = view_.resolve(root_, "", folder, Side::now);
      if (to.leaves_root) continue;
      // With a wildcard in the last name, the folder stands in for what it holds.
      if (to.path != folder) add_alias(rule, folder, to.path);
      for (const DirEntry& entry : list(to.path)) {
        if (glob_matches(name_of(pattern), entry.name)) follow(rule, join_path(folder, entry.name), looks_left);
      }
    }
  }

  void add_repositories() {
    std::set<std::string_view> folders;
    for (const Entry& entry : view_.entries_within(root_, "")) {
      for (auto folder = parent_of(entry.path); folders.insert(folder).second;) folder = parent_of(folder);
    }
    // What a commit has counts too, although no file of the workspace changes.
    if (view_.set().roots[root_] == view_.set().workspace) folders.insert("");
    for (const auto folder : folders) {
      const std::string git = join_path(folder, ".git");
      if (view_.mode_at(root_, git, Side::now) != 0) add_repository(folder, Side::now);
      if (!view_.entries_within(root_, join_path(git, "config")).empty()) add_repository(folder, Side::after);
      if (const Entry* pointer = view_.entry_at(root_, git); pointer != nullptr && pointer->after.is_file())
        add_new_checkout(folder);
    }
    // The root may be a part of a larger repository.
    for (std::string above = top_; !folders.empty() && above.size() > 1;) {
      above = parent_of(above);
      const std::string git = join_path(above, ".git");
      if (::access(git.c_str(), F_OK) != 0) continue;
      const std::string pointer = pointer_in(read_file(git, PATH_MAX));
      add_outside_repository(above, pointer.empty() ? git : from(above, pointer));
    }
  }

 private:
  void add(std::string path, std::string rule, std::string reason) {
    found_.push_back({root_, std::move(path), {std::move(rule), std::move(reason), true}});
  }

  // Each folder is read once, though many patterns ask for the top one.
  const std::vector<DirEntry>& list(const std::string& folder) {
    const auto [known, is_new] = listings_.try_emplace(folder);
    if (is_new) known->second = view_.host(root_).try_child(folder).list(most_looks);
    return known->second;
  }

  // Nearly all names of the rules are absent, which one listing tells. A filesystem may ignore case, and may take
  // other letters for those of ASCII.
  bool may_exist(std::string_view path) {
    if (!top_names_) {
      top_names_.emplace();
      for (const DirEntry& entry : list("")) top_names_->insert(lowercase(entry.name));
      if (list("").size() == most_looks || !std::ranges::all_of(*top_names_, is_ascii)) top_names_->clear();
    }
    const std::string_view first = path.substr(0, path.find('/'));
    return top_names_->empty() || !is_plain_relative(first) || !is_ascii(first) ||
           top_names_->contains(lowercase(first));
  }

  static bool is_ascii(std::string_view name) {
    return std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; });
  }

  void add_alias(const Rule& rule, const std::string& name, const std::string& path) {
    if (!path.empty()) add(path, rule.id, cat(printable(name), " leads here, and ", rule.reason));
  }

  // Holds where the name leads, and where each name below it does.
  void follow(const Rule& rule, const std::string& name, std::size_t& looks_left) {
    if (looks_left == 0) return;
    --looks_left;
    const Resolution to = view_.resolve(root_, "", name, Side::now);
    if (to.leaves_root || to.path.empty()) return;
    if (to.path != name && !rule.paths.covers(PathNames(to.path))) add_alias(rule, name, to.path);
    if (!followed_.emplace(&rule, to.path).second) return;
    for (const DirEntry& entry : list(to.path)) follow(rule, join_path(to.path, entry.name), looks_left);
  }

  static std::string pointer_in(const std::optional<std::string>& text) {
    return text && text->starts_with("gitdir: ") ? std::string(trim(text->substr(8))) : "";
  }

  static std::string from(std::string_view folder, std::string_view path) {
    return path.starts_with('/') ? std::string(path) : join_path(folder, path);
  }

  // A `tree` that is absolute lies outside the root, and so may the way from it.
  Resolution resolve(std::string_view tree, const std::string& path, Side side) const {
    const std::string expanded = home_.empty() ? path : expand_home(path, home_);
    Resolution to =
        tree.starts_with('/') ? Resolution{true, from(tree, expanded)} : view_.resolve(root_, tree, expanded, side);
    if (!to.leaves_root || top_.empty()) return to;
    const std::string whole = from(top_, to.path);
    return view_.resolve(
        root_, "", is_within(normalise_path(whole), top_) ? normalise_path(whole) : real_path_so_far(whole), side);
  }

  void add_hooks(const Resolution& folder) {
    constexpr std::size_t most_hooks = 256;
    const Dir hooks = folder.leaves_root ? Dir::try_open(folder.path) : view_.host(root_).try_child(folder.path);
    for (const auto& hook : hooks.list(most_hooks)) {
      if (hook.is_directory || hook.name.ends_with(".sample")) continue;
      const Resolution to = resolve(folder.path, "./" + hook.name, Side::now);
      if (!to.leaves_root && !to.path.empty() && to.path != join_path(folder.path, hook.name))
        add(to.path, "git-hook", cat("the git hook ", printable(hook.name), " is a symlink to this"));
    }
  }

  void add_global_settings(std::string_view tree, const std::string& git) {
    for (const auto& setting : home_.empty() ? git::Config() : global_git_settings(home_, git))
      add_setting(tree, setting, Side::now);
  }

  void add_repository(std::string_view tree, Side side) {
    Resolution git = view_.resolve(root_, tree, ".git", side);
    if (const std::string pointer = git.leaves_root ? "" : pointer_in(view_.read(root_, git.path, side, PATH_MAX));
        !pointer.empty())
      git = view_.resolve(root_, tree, pointer, side);
    if (git.leaves_root) return side == Side::now ? add_outside_repository(tree, from(top_, git.path)) : void();
    if (side == Side::now) add_global_settings(tree, join_path(top_, git.path));
    add_settings(tree, git.path, join_path(git.path, "config.worktree"), side);
    const std::string common(trim(view_.read(root_, join_path(git.path, "commondir"), side, PATH_MAX).value_or("")));
    if (const Resolution shared = view_.resolve(root_, git.path, common, side); !shared.leaves_root) git = shared;
    add_settings(tree, git.path, join_path(git.path, "config"), side);
    add_hooks_of(git.path);
  }

  // The host's settings name files relative to each work tree, so to a new one too.
  void add_new_checkout(std::string_view tree) {
    const auto checkout = checkout_at(view_, root_, tree, Side::after);
    if (!checkout) return;
    add_repository(tree, Side::after);
    git::Config settings = home_.empty() ? git::Config() : global_git_settings(home_, checkout->git.location());
    for (auto& setting : checkout->git.on(Side::now).settings()) settings.push_back(std::move(setting));
    for (const auto& setting : settings) {
      add_setting(tree, setting, Side::after);
      add_named_files(tree, setting, Side::after);
    }
  }

  void add_hooks_of(const std::string& git) {
    const Resolution hooks = resolve(git, "hooks", Side::now);
    if (!hooks.leaves_root && hooks.path != join_path(git, "hooks"))
      add(hooks.path, "git-hook", "git's hooks folder is a symlink to here");
    add_hooks(hooks);
  }

  // For a linked worktree, a submodule or a repository above. The pointer is the host's own, and so is what it leads
  // to.
  void add_outside_repository(std::string_view tree, const std::string& own) {
    const std::string git = from(own, trim(read_file(join_path(own, "commondir"), PATH_MAX).value_or("")));
    add_global_settings(tree, own);
    for (const std::string& file : {join_path(git, "config"), join_path(own, "config.worktree")}) {
      for (const auto& setting : git::parse_config(read_file(file, mebibyte).value_or("")).settings)
        add_setting(tree, setting, Side::now);
    }
    add_hooks_of(git);
  }

  void add_settings(std::string_view tree, std::string_view folder, const std::string& file, Side side) {
    constexpr std::size_t most_includes = 16;
    for (const auto& setting : git::parse_config(view_.read(root_, file, side, mebibyte).value_or("")).settings) {
      if (!setting.section.starts_with("include") || setting.name != "path") {
        add_setting(tree, setting, side);
        continue;
      }
      const Resolution to = view_.resolve(root_, folder, setting.value.value_or(""), side);
      if (to.leaves_root || to.path.empty()) continue;
      add(to.path, "git-config", "git includes this file in its settings");
      if (++includes_ <= most_includes) add_settings(tree, parent_of(to.path), to.path, side);
    }
  }

  void add_setting(std::string_view tree, const git::Setting& setting, Side side) {
    const std::string value = setting.value.value_or("").substr(0, PATH_MAX);
    if (setting.key() == "core.hookspath") {
      const Resolution to = resolve(tree, value, side);
      if (!to.leaves_root) add(to.path, "git-hook", "core.hooksPath makes git run the hooks in this folder");
      if (side == Side::now) add_hooks(to);
    }
    // What the workload set is held itself, and could name any number of files.
    if (side != Side::after) add_named_files(tree, setting, side);
  }

  void add_named_files(std::string_view tree, const git::Setting& setting, Side side) {
    const std::string value = setting.value.value_or("").substr(0, PATH_MAX);
    // A command's first word is looked for on PATH, and any other may be a script that it runs.
    const bool may_be_command = setting.section == "alias" ? value.starts_with('!') : setting.section != "user";
    bool is_first = true;
    for (auto word : words(value)) {
      word.remove_prefix(std::min(word.find_first_not_of("!'\""), word.size()));
      word = word.substr(0, word.find_last_not_of("'\";") + 1);
      const bool is_argument = !std::exchange(is_first, false) && may_be_command;
      const Resolution to =
          contains(word, "/") || is_argument ? resolve(tree, std::string(word), side) : Resolution{true};
      if (!to.leaves_root && S_ISREG(view_.mode_at(root_, to.path, side)))
        add(to.path, "git-config", cat("the git setting ", printable(setting.key()), " names this file"));
    }
  }

  const TreeView& view_;
  std::uint32_t root_;
  std::vector<LivePath>& found_;
  const std::string& top_ = view_.set().destination_of(root_);
  std::string home_ = environment_value("HOME").value_or("");
  std::size_t includes_ = 0;
  std::map<std::string, std::vector<DirEntry>> listings_;
  // In lower case. Empty when the listing settles nothing.
  std::optional<std::set<std::string>> top_names_;
  std::set<std::pair<const Rule*, std::string>> followed_;
};

}  // namespace

bool LivePath::holds(const Entry& entry) const {
  if (entry.root != root || (!entry.before.has_content() && !entry.after.has_content())) return false;
  if (path.empty()) return entry.path.find_first_of("./") == std::string::npos;
  return is_within(entry.path, path) || (entry.after.is_symlink() && is_within(path, entry.path));
}

std::vector<LivePath> find_live_paths(const TreeView& view, const Rules& rules, const Strings& manifest_files) {
  std::vector<LivePath> found;
  for (std::uint32_t root = 0; root < view.set().roots.size(); ++root) {
    LivePathFinder finder(view, root, found);
    finder.add_files(manifest_files, view.set().roots[root], "what a sandbox may do");
    finder.add_files(rules.files, view.set().destination_of(root), "review rules");
    for (const Rule& rule : rules.rules) finder.add_aliases(rule);
    finder.add_repositories();
  }
  return found;
}

}  // namespace remand
