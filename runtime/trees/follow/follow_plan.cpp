#include "trees/follow/follow_plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/system/open_files.hpp"
#include "base/units.hpp"
#include "trees/follow/merge.hpp"
#include "trees/view.hpp"

namespace remand {
namespace {

using MoveKind = Move::Kind;

bool has_within(const std::set<std::string>& paths, const std::string& folder) {
  const auto inner = paths.lower_bound(folder + '/');
  return paths.contains(folder) || (inner != paths.end() && is_below(*inner, folder));
}

class FollowPlanner {
 public:
  explicit FollowPlanner(const FollowScene& scene)
      : scene_(scene), site_(scene.site), layer_(*site_.layer), tree_(scene.tree), top_(site_.open_host()) {}

  std::vector<Move> plan(const HostChanges& changes) {
    for (const auto& [path, change] : changes) {
      if (!top_ || (settled_ && is_below(path, *settled_)) || !enter(std::string(parent_of(path)))) continue;
      try {
        if (!is_left_out(scene_.plan, layer_, path) && (layer_.only.empty() || path == layer_.only))
          decide(look_at(path, change));
      } catch (const Error&) {
        moves_.push_back({MoveKind::in_use, path});
      }
    }
    return std::move(moves_);
  }

 private:
  struct Folder {
    std::string path;
    Dir host;
    Dir view;
    // The host's entries do not show through.
    bool is_covered = false;
    // It is about to be made, empty.
    bool is_fresh = false;
    bool is_gone = false;
  };

  struct Subject {
    const std::string& path;
    std::string name;
    HostChange change;
    const Tracked* tracked = nullptr;
    std::optional<Status> host;
    std::optional<Status> view;
    std::optional<MaskEntry> mask;
    bool is_refused = false;

    bool is_masked(MaskEntry::Kind kind) const { return mask && mask->kind == kind; }
  };

  // False when the sandbox has no folder there, by its own doing or for a mask.
  bool enter(const std::string& path) {
    if (folder_ && folder_->path == path) return !folder_->is_gone;
    Folder& folder = folder_.emplace(Folder{path, top_.try_child(path)});
    folder.is_fresh = fresh_ && is_within(path, *fresh_);
    folder.is_covered = folder.is_fresh || !site_.is_overlay();
    if (folder.is_fresh) return true;
    for (std::string_view above = path; !above.empty(); above = parent_of(above)) {
      const Tracked* tracked = tree_.find(above);
      folder.is_covered = folder.is_covered || (tracked != nullptr && tracked->is_opaque);
      folder.is_gone = folder.is_gone || (tracked != nullptr && !tracked->after.state.is_directory());
    }
    folder.view = open_in_view(site_, path);
    folder.is_gone = folder.is_gone || !folder.view;
    return !folder.is_gone;
  }

  Subject look_at(const std::string& path, const HostChange& change) const {
    Subject it{path, path.empty() ? "." : std::string(name_of(path)), change};
    it.tracked = folder_->is_fresh ? nullptr : tree_.find(path);
    it.host = folder_->host.status_of(it.name);
    // A copy has no sockets or devices.
    if (it.host && folder_->is_covered && version_of(it.host).state.is_special() && !S_ISFIFO(it.host->st_mode))
      it.host.reset();
    if (it.host && layer_.mask_for && !path.empty()) it.mask = layer_.mask_for(path, it.host->st_mode);
    const Shown shown = look_in_view(folder_->view, it.name);
    it.view = shown.status;
    it.is_refused = shown.is_refused;
    return it;
  }

  void decide(const Subject& it) {
    if (it.is_refused) return is_directory(it.host) ? add_for_folder(MoveKind::cover, it) : add(MoveKind::in_use, it);
    const bool is_own_folder = it.tracked != nullptr && it.tracked->after.state.is_directory();
    if (is_own_folder && is_directory(it.host) && !it.is_masked(MaskEntry::Kind::hidden)) return follow_folder(it);
    if (it.tracked != nullptr && it.tracked->differs()) return follow_changed(it);
    if (it.tracked != nullptr && is_at_base(it)) return;
    if (it.tracked == nullptr && !it.mask && !is_side_of_own_database(it) && !needs_bringing(it)) return;
    if (is_directory(it.view) && !is_directory(it.host) && must_stay(it)) return keep_folder(it);
    if (scene_.is_busy && is_in_use(site_, it.path)) return add(MoveKind::in_use, it);
    if (is_side_of_own_database(it)) return hide_database_part(it);
    it.mask ? follow_masked(it) : bring(it);
  }

  // Whether the host's entry, as the sandbox may see it, has that mode and content.
  bool host_has(const Subject& it, const FileState& state, bool as_masked) const {
    if (!it.host || (as_masked && it.is_masked(MaskEntry::Kind::hidden))) return !state.exists();
    if (it.host->st_mode != state.mode || !state.has_content()) return it.host->st_mode == state.mode;
    if (as_masked && it.mask) return measure_content(it.mask->content) == state.content;
    if (static_cast<std::uint64_t>(it.host->st_size) != state.content.size) return false;
    if (state.is_symlink()) return measure_content(folder_->host.read_link(it.name)) == state.content;
    const Fd file = open_unnoticed(folder_->host, it.name);
    return file && measure_content(file, it.host->st_size) == state.content;
  }

  // For a path without a change of the sandbox's: the layer has what the host has, down to the time.
  bool is_at_base(const Subject& it) {
    const Tracked& tracked = *it.tracked;
    const Version host = version_of(it.host);
    if (!it.change.is_written && !tracked.is_behind && host.state.mode == tracked.before.state.mode &&
        (tracked.is_from_stamps || host.modified_ns == tracked.before.modified_ns))
      return true;
    if (tracked.is_copy) {
      return it.view && !it.mask && host.state.mode == it.view->st_mode &&
             host.modified_ns == (tracked.is_from_stamps ? version_of(it.view) : tracked.before).modified_ns &&
             (!host.state.has_content() || have_same_content(folder_->host, folder_->view, it.name, *it.host));
    }
    // An event may come for a file that is as it was, and must not cost the sandbox a time that it has set.
    if (tracked.is_touched() && !tracked.is_behind && host.modified_ns == tracked.before.modified_ns &&
        host_has(it, tracked.before.state, tracked.marks.masked))
      return true;
    // What the sandbox wrote itself, and the host has since been given, needs no mask.
    const bool is_masked = tracked.marks.masked || tracked.marks.hidden;
    if ((!is_masked && host.modified_ns != tracked.after.modified_ns) ||
        !host_has(it, tracked.after.state, is_masked) || it.view.has_value() != tracked.after.state.exists())
      return false;
    if (tracked.before != tracked.after || tracked.is_behind || tracked.marks.no_base) rebase(it, tracked.after);
    return true;
  }

  // For a path that the layer does not have.
  bool needs_bringing(const Subject& it) const {
    if (folder_->is_covered) return it.host || it.view;
    if (layer_.mask.contains(it.path) && !is_directory(it.host)) return it.change.is_written || !it.host;
    const bool is_other_folder = is_directory(it.host) && it.view && it.change.is_new_inode &&
                                 !layer_.mask.contains(it.path) && !is_same_inode(*it.view, *it.host);
    // An overlay checks access by the mode that an entry had when it was first looked up.
    const bool has_old_mode = it.change.has_new_attributes && it.view && (!scene_.has_dropped || is_disturbed(it));
    return !shows(it.view, it.host) || is_other_folder || has_old_mode ||
           (is_watched(it) && (!is_directory(it.host) || it.change.is_new_inode));
  }

  void bring(const Subject& it) {
    const bool may_release = site_.is_overlay() && !folder_->is_covered && !layer_.mask.contains(it.path);
    if (is_directory(it.host) && is_directory(it.view)) {
      if (is_dead(open_in_view(site_, it.path))) return add(MoveKind::in_use, it);
      const bool is_other = may_release && it.change.is_new_inode && !is_same_inode(*it.view, *it.host);
      if (!is_other && may_release && it.change.is_new_inode && is_watched(it))
        return add_for_folder(MoveKind::announce, it);
      if (!is_other && folder_->is_covered) return add_for_folder(MoveKind::cover, it);
      if (!is_other) return add(MoveKind::write, it, {.before = version_of(it.host), .after = version_of(it.host)});
    }
    const bool replaces = it.view && it.host && S_ISREG(it.view->st_mode) && S_ISREG(it.host->st_mode);
    if (!layer_.only.empty() && !replaces) return add(MoveKind::conflict, it);
    const bool is_same = replaces && shows(it.view, it.host);
    moves_.push_back(
        {.kind = MoveKind::bring,
         .path = it.path,
         .may_release = may_release,
         .is_watched = is_watched(it),
         .is_in_place = replaces && (!layer_.only.empty() || (!it.change.is_new_inode && it.view->st_nlink == 1)),
         .has_new_attributes = it.change.has_new_attributes,
         .is_pinned = is_same && it.change.has_new_attributes && is_disturbed(it),
         .is_late = replaces && (!site_.is_overlay() || (it.tracked != nullptr && it.tracked->is_behind))});
    if (may_release || !is_directory(it.host)) settled_ = it.path;
    if (!may_release && is_directory(it.host) && !folder_->is_fresh) fresh_ = it.path;
  }

  void follow_masked(const Subject& it) {
    const bool is_hidden = it.is_masked(MaskEntry::Kind::hidden);
    const auto original = layer_.mask.find(it.path);
    const bool is_as_at_start = original != layer_.mask.end() && original->second.content == it.mask->content &&
                                it.view && it.view->st_mode == it.host->st_mode;
    // The host's entries in it are then hidden one by one.
    if (is_hidden && is_directory(it.view) && has_changes_below(tree_, it.path)) return;
    if (is_hidden) settled_ = it.path;
    if (it.tracked == nullptr && (is_hidden ? folder_->is_covered && !it.view : is_as_at_start)) return;
    Version shown = is_hidden ? Version() : version_of(it.host);
    if (!is_hidden) shown.state.content = scene_.pack.add(it.mask->content);
    add(MoveKind::write, it,
        {.before = shown,
         .after = shown,
         .marks = {.hidden = is_hidden, .masked = !is_hidden},
         .is_behind = is_hidden});
  }

  // The host's log of a database would be replayed into the sandbox's own version of it.
  bool is_side_of_own_database(const Subject& it) const {
    const std::string main = it.host ? database_parts(it.name)[0] : it.name;
    const Tracked* tracked = main != it.name ? tree_.find(join_path(folder_->path, main)) : nullptr;
    return tracked != nullptr && tracked->after.state.is_file() && tracked->before.state.is_file() &&
           tracked->differs();
  }

  void hide_database_part(const Subject& it) {
    if (it.tracked != nullptr) return add(MoveKind::in_use, it);
    add(MoveKind::write, it, {.marks = {.no_base = true}, .is_behind = true});
  }

  // Both have a folder there.
  void follow_folder(const Subject& it) {
    const Tracked& tracked = *it.tracked;
    const bool is_unmerged = tracked.is_unmerged || !tracked.before.state.is_directory();
    const bool shows_host = site_.is_overlay() && !folder_->is_covered && !it.path.empty();
    if (shows_host && it.change.covers_below && is_dead(open_in_view(site_, it.path))) return add(MoveKind::in_use, it);
    if (shows_host && (is_unmerged || tracked.is_opaque) && !is_disturbed(it)) {
      const bool is_clean = (is_unmerged || !tracked.differs()) && is_as_hosts_below(it.path);
      if (is_clean && !is_watched_folder() && !layer_.mask.contains(it.path)) {
        moves_.push_back({.kind = MoveKind::bring, .path = it.path, .may_release = true});
        settled_ = it.path;
        return;
      }
      if (is_unmerged) return add_for_folder(MoveKind::join, it);
    }
    const bool is_other = !tracked.is_opaque && it.change.is_new_inode && it.view && !layer_.mask.contains(it.path) &&
                          !is_same_inode(*it.view, *it.host) && is_disturbed(it);
    if (shows_host && (is_unmerged || is_other)) return add_for_folder(MoveKind::cover, it);
    if (is_unmerged || it.host->st_mode == tracked.after.state.mode) {
      if (!is_unmerged && !tracked.differs() && !tracked.is_behind) return;
    } else if (it.host->st_mode == tracked.before.state.mode) {
      return;
    } else if (tracked.differs()) {
      return add(MoveKind::conflict, it);
    }
    add(it.host->st_mode == tracked.after.state.mode ? MoveKind::rebase : MoveKind::write, it, as_hosts_folder(it));
  }

  static Tracked as_hosts_folder(const Subject& it) {
    Tracked tracked = it.tracked != nullptr ? *it.tracked : Tracked();
    // Where both have made it, the host's mode stands.
    if (tracked.is_unmerged || !tracked.differs() || !tracked.before.state.is_directory())
      tracked.after = version_of(it.host);
    tracked.before = version_of(it.host);
    tracked.marks.no_base = tracked.is_behind = tracked.is_unmerged = tracked.is_from_stamps = false;
    return tracked;
  }

  void add_for_folder(MoveKind kind, const Subject& it) {
    add(kind, it, as_hosts_folder(it));
    settled_ = it.path;
  }

  // The host has no folder there any more, and the sandbox needs it. One that the host makes later is another.
  void keep_folder(const Subject& it) {
    if (is_dead(open_in_view(site_, it.path))) return add(MoveKind::in_use, it);
    add(MoveKind::conflict, it, {.is_unmerged = true});
  }

  bool must_stay(const Subject& it) const {
    const std::string inside = join_path(layer_.inside, it.path);
    return has_changes_below(tree_, it.path) || is_dead(open_in_view(site_, it.path)) ||
           std::ranges::any_of(scene_.plan.grants, [&](const Grant& grant) { return is_below(grant.path, inside); }) ||
           has_within(scene_.processes.written, inside) || has_within(scene_.processes.mapped, inside);
  }

  bool is_as_hosts_below(const std::string& path) const {
    return std::ranges::none_of(below(tree_.paths, path),
                                [](const auto& inner) { return inner.second.differs() || inner.second.is_touched(); });
  }

  // The sandbox has changed the path.
  void follow_changed(const Subject& it) {
    const Tracked& tracked = *it.tracked;
    const Version host = version_of(it.host);
    if (tracked.marks.hidden || tracked.is_mount_point) return;
    if (!it.change.is_written && !tracked.is_behind && !tracked.marks.no_base &&
        host.state.mode == tracked.before.state.mode && host.modified_ns == tracked.before.modified_ns)
      return;
    if (host_has(it, tracked.after.state, tracked.marks.masked))
      return rebase(it, {tracked.after.state, tracked.after.modified_ns, host.inode});
    if (tracked.marks.no_base) return add(MoveKind::conflict, it);
    if (host_has(it, tracked.before.state, tracked.marks.masked))
      return rebase(it, {tracked.before.state, host.modified_ns, host.inode});
    if (scene_.is_busy && is_in_use(site_, it.path)) return add(MoveKind::in_use, it);
    merge(it);
  }

  void merge(const Subject& it) {
    Tracked tracked = *it.tracked;
    Version host = version_of(it.host);
    const bool has_files = host.state.is_file() && tracked.before.state.is_file() && tracked.after.state.is_file();
    // Apply joins git's own files by what they mean.
    const Fd file = has_files && !is_in_git_directory(it.path) && !tracked.after.inode.is_shared &&
                            it.is_masked(MaskEntry::Kind::replaced) == tracked.marks.masked &&
                            !it.is_masked(MaskEntry::Kind::hidden) && host.state.content.size <= largest_merged
                        ? open_unnoticed(folder_->host, it.name)
                        : Fd();
    if (!file) return add(MoveKind::conflict, it);
    host.state.content = it.mask ? scene_.pack.add(it.mask->content) : scene_.pack.add(file, it.host->st_size);
    const auto merged = merge_states(tracked.before.state, host.state, tracked.after.state, scene_.pack);
    if (!merged) return add(MoveKind::conflict, it);
    if (merged->content != tracked.after.state.content) tracked.after.modified_ns = wall_clock_ns();
    tracked.before = host;
    tracked.after.state = *merged;
    tracked.is_behind = false;
    add(MoveKind::write, it, tracked);
  }

  void rebase(const Subject& it, const Version& base) {
    Tracked tracked = *it.tracked;
    tracked.before = base;
    tracked.marks.no_base = tracked.is_behind = tracked.is_noise = tracked.is_from_stamps = false;
    add(MoveKind::rebase, it, tracked);
  }

  void add(MoveKind kind, const Subject& it, const Tracked& tracked = {}) {
    moves_.push_back({kind, it.path, tracked});
  }

  // A process inside would notice if the overlay took the entry, or any below it, for another.
  bool is_disturbed(const Subject& it) const {
    const auto& watched = scene_.processes.watched_inodes;
    const auto is_watched_entry = [&](const auto& inner) { return watched.contains(inner.second.after.inode.number); };
    return scene_.is_busy &&
           (scene_.plan.has_guest || has_within(scene_.processes.in_use, join_path(layer_.inside, it.path)) ||
            (it.view && watched.contains(it.view->st_ino)) ||
            (!watched.empty() && std::ranges::any_of(below(tree_.paths, it.path), is_watched_entry)));
  }

  bool is_watched_folder() const {
    const auto& watched = scene_.processes.watched_inodes;
    return !watched.empty() && folder_->view && watched.contains(folder_->view.status().st_ino);
  }

  // While a folder is open, an overlay gives every reader the listing that it made then, until a name comes or goes
  // through the overlay itself. That is what is done for a watcher.
  bool may_be_listed_stale(const Subject& it) const {
    const auto& open = scene_.processes.open_folders;
    return it.host && it.change.is_new_inode && !it.change.covers_below && !open.empty() && folder_->view &&
           open.contains(folder_->view.status().st_ino);
  }

  bool is_watched(const Subject& it) const {
    return it.change.is_news && (is_watched_folder() || may_be_listed_stale(it) ||
                                 (it.view && scene_.processes.watched_inodes.contains(it.view->st_ino)));
  }

  const FollowScene& scene_;
  const Site& site_;
  const Layer& layer_;
  const Tree& tree_;
  Dir top_;
  std::optional<Folder> folder_;
  // The last move that leaves nothing to decide below it, and the last one that makes an empty folder.
  std::optional<std::string> settled_;
  std::optional<std::string> fresh_;
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> plan_following(const FollowScene& scene, const HostChanges& changes) {
  return FollowPlanner(scene).plan(changes);
}

bool may_take_away(const FollowScene& scene, const std::string& folder) {
  const Layer& layer = *scene.site.layer;
  for (std::string_view above = folder; !above.empty(); above = parent_of(above)) {
    const Tracked* tracked = scene.tree.find(above);
    if (tracked != nullptr && (tracked->is_opaque || (above == folder && tracked->differs()))) return false;
  }
  return !layer.mask.contains(folder) && !has_within(scene.processes.in_use, join_path(layer.inside, folder)) &&
         std::ranges::none_of(below(scene.tree.paths, folder),
                              [](const auto& inner) { return inner.second.differs(); });
}

// With `xino`, an overlay puts the number of the layer into the high bits.
bool is_same_inode(const Status& view, const Status& host) {
  return static_cast<std::uint32_t>(view.st_ino) == static_cast<std::uint32_t>(host.st_ino);
}

bool shows(const std::optional<Status>& view, const std::optional<Status>& host) {
  if (!view || !host || is_directory(view) || is_directory(host))
    return view.has_value() == host.has_value() && is_directory(view) == is_directory(host);
  return is_same_inode(*view, *host) && to_nanoseconds(view->st_ctim) == to_nanoseconds(host->st_ctim);
}

bool is_left_out(const Plan& plan, const Layer& layer, const std::string& path) {
  if (path.empty() || !layer.only.empty()) return false;
  for (std::string_view above = path; !above.empty() && !layer.mask.empty(); above = parent_of(above)) {
    const auto mask = layer.mask.find(std::string(above));
    if (mask != layer.mask.end() && mask->second.kind != MaskEntry::Kind::ancestor &&
        mask->second.kind != MaskEntry::Kind::replaced)
      return true;
  }
  return plan.grant_at(join_path(layer.inside, path))->path != layer.inside;
}

bool is_in_use(const Site& site, const std::string& path) {
  const Dir folder = site.top.try_child(parent_of(path));
  return folder && (find_part_in_use(folder, std::string(name_of(path))) || find_lock_in_use(folder));
}

}  // namespace remand
