#include "trees/scan.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/error.hpp"
#include "base/system/open_files.hpp"
#include "base/units.hpp"
#include "confine/indexes.hpp"
#include "git/index.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

// Nothing larger is merged, so its base is worth storing only once it is known to differ.
constexpr std::uint64_t largest_eager_base = 8 * mebibyte;

class LayerScanner {
 public:
  LayerScanner(const ScanRequest& request, Tree& tree, Tree* step, PackWriter& pack)
      : request_(request), layer_(*request.site.layer), where_(&request.where), tree_(tree), step_(step), pack_(pack) {}

  void scan() {
    walk_from_top();
    // An event names only the link through which a file was written.
    DirtyPaths links;
    for (auto at = tree_.paths.begin(); !shared_.empty() && at != tree_.paths.end(); ++at) {
      if (at->second.after.state.is_file() && shared_.contains(at->second.after.inode.number) &&
          where_->extent_over(at->first) == Extent::none)
        links.add(at->first, Extent::entry);
    }
    where_ = &links;
    if (!links.empty()) walk_from_top();
    if (may_have_renamed_) return;
    for (const auto& path : orphans_) tree_.edit(path).marks.no_base = true;
  }

 private:
  using Extent = DirtyPaths::Extent;
  using MaskKind = MaskEntry::Kind;

  // One directory, as the layer and the host each have it. Either may lack it.
  struct Level {
    Dir layer;
    Dir host;
    std::string path;
    std::size_t depth = 0;
    Extent extent = Extent::none;
    // The host's entries have only now gone from view; or they went earlier, and are tracked already.
    bool drops_host = false;
    bool dropped_host = false;
    // What the entries below inherit.
    Marks marks;
  };

  struct Name {
    const Level& level;
    const std::string& name;
    std::string path;
    // Nothing for a whiteout, too.
    std::optional<Status> after;
    bool is_in_layer = false;
  };

  bool reads_contents() const { return request_.depth == ScanRequest::Depth::contents; }

  void walk_from_top() {
    const Level top{.layer = request_.site.top.child(""),
                    .host = request_.site.open_host(),
                    .dropped_host = !request_.site.is_overlay()};
    const std::string itself = ".";
    visit({top, itself, "", top.layer.status(), true});
  }

  void walk(const Level& level) {
    // No diff is the less complete for what lies too deep in /tmp.
    constexpr std::size_t deepest_unreviewed = 256;
    if (!layer_.reviewed && (level.depth > deepest_unreviewed || level.path.size() >= PATH_MAX)) return;
    if (level.extent == Extent::tree && level.layer && request_.before_listing)
      request_.before_listing(level.layer, level.path);
    Strings names;
    add_names_in(where_->paths(), level.path, names);
    if (level.extent >= Extent::listing) {
      add_names_in(tree_.paths, level.path, names);
      if (level.drops_host) add_listing(level.host, names);
      add_listing(level.layer, names);
    }
    for (const auto& name : names) {
      const auto status = level.layer.status_of(name);
      const Name found{level, name, join_path(level.path, name), is_whiteout(status) ? std::nullopt : status,
                       status.has_value()};
      if (layer_.reviewed) bound_depth(found);
      visit(found);
    }
  }

  // Each entry is kept by its whole path, so a small deep tree could fill the host's memory.
  void bound_depth(const Name& name) {
    constexpr std::uint64_t most_long_path_bytes = 32 * mebibyte;
    if (name.level.depth > max_tree_depth)
      fail(too_deep_code, "the workload made directories deeper than the limit of ", max_tree_depth, " levels, in ",
           printable(name.path.substr(0, 200)));
    if (name.path.size() >= PATH_MAX) long_path_bytes_ += name.path.size();
    if (long_path_bytes_ > most_long_path_bytes)
      fail(too_deep_code, "the workload made more than ", format_size(most_long_path_bytes),
           " of paths that are longer than the kernel's limit, in ", printable(name.path.substr(0, 200)));
  }

  void visit(const Name& name) {
    const Tracked* tracked = tree_.find(name.path);
    if (tracked != nullptr && tracked->is_unwritten && !tracked->after.state.is_directory()) return;
    if (tracked == nullptr && !name.is_in_layer && !name.level.drops_host) return;
    if (tracked == nullptr || (tracked->is_copy && !is_untouched(name, *tracked))) tracked = track(name, tracked);
    const bool was_directory = tracked != nullptr && tracked->after.state.is_directory();
    if (tracked != nullptr && reads_contents() && !tracked->is_copy && !tracked->is_unwritten) update(name, *tracked);
    if (was_directory || is_directory(name.after)) descend(name, tracked, was_directory);
    if (tracked != nullptr && !name.is_in_layer && is_spent(name, *tracked)) tree_.forget(name.path);
  }

  // The stamps of a copied layer would bring a forgotten path back.
  bool is_spent(const Name& name, const Tracked& tracked) const {
    return !tracked.before.state.exists() && !tracked.after.state.exists() && layer_.kind != Layer::Kind::copy &&
           below(tree_.paths, name.path).empty();
  }

  void descend(const Name& name, const Tracked* tracked, bool was_directory) {
    const Level& level = name.level;
    const bool has_base = tracked != nullptr && tracked->before.state.is_directory();
    Level inner{.layer = is_directory(name.after) ? level.layer.try_child(name.name) : Dir(),
                .host = has_base && level.host ? level.host.try_child(name.name) : Dir(),
                .path = name.path,
                .depth = name.path.empty() ? 0 : level.depth + 1,
                .dropped_host = level.dropped_host || (tracked != nullptr && tracked->is_opaque),
                .marks = {level.marks.no_base, level.marks.hidden || (tracked != nullptr && tracked->marks.hidden)}};
    const bool is_unreadable = is_directory(name.after) && !inner.layer;
    if (!reads_contents() && (is_unreadable || !inner.host)) return;
    if (is_unreadable) fail_errno("cannot read ", printable(name.path));
    // A folder that the host has moved, closed or removed leaves all that is below it without a base.
    if (has_base && !layer_.source.empty())
      inner.marks.no_base = inner.marks.no_base || !inner.host || is_unfollowed(name.path, inner.host.status());
    const bool covers_host = level.drops_host || (name.is_in_layer && (!inner.layer || is_opaque(inner.layer)));
    inner.drops_host = covers_host && !inner.dropped_host;
    const bool is_new = was_directory != is_directory(name.after);
    inner.extent =
        level.extent == Extent::tree || is_new || inner.drops_host ? Extent::tree : where_->extent_at(name.path);
    walk(inner);
    if (inner.drops_host && tracked != nullptr) tree_.edit(name.path).is_opaque = true;
  }

  std::optional<bool> ask_if_unfollowed(const std::string& path, bool is_folder) const {
    return request_.is_unfollowed ? request_.is_unfollowed(path, is_folder) : std::nullopt;
  }

  bool is_unfollowed(const std::string& path, const Status& host) const {
    return ask_if_unfollowed(path, S_ISDIR(host.st_mode)).value_or(has_changed_since(host, tree_.since_ns));
  }

  // What the workload left alone is no change, whatever the host has done since.
  bool is_untouched(const Name& name, const Tracked& copy) const {
    if (!name.after || copy.stamp != stamp_of(name.after)) return false;
    if (trusts_stamps_ || !reads_contents() || !S_ISREG(name.after->st_mode)) return true;
    const auto host = name.level.host.status_of(name.name);
    return !host || copy.is_behind || name.level.marks.no_base || is_unfollowed(name.path, *host) ||
           (!layer_.mask.contains(name.path) &&
            have_same_content(name.level.host, name.level.layer, name.name, *name.after));
  }

  // Where the host shows through, a later mask is in the layer, and so is tracked already.
  std::optional<MaskEntry> mask_at(const Name& name, const std::optional<Status>& host) const {
    if (const auto found = layer_.mask.find(name.path); found != layer_.mask.end()) return found->second;
    return host && name.level.dropped_host && layer_.mask_for ? layer_.mask_for(name.path, host->st_mode)
                                                              : std::nullopt;
  }

  // Starts to track a path, as the host has it. `copy` is its record, if the layer had a copy of the host's file.
  const Tracked* track(const Name& name, const Tracked* copy) {
    const Level& level = name.level;
    auto before = level.host.status_of(name.name);
    const auto mask = copy == nullptr || copy->is_from_stamps ? mask_at(name, before) : std::nullopt;
    const auto is_masked = [&](MaskKind kind) { return mask && mask->kind == kind; };
    if (is_masked(MaskKind::hidden)) before.reset();
    if (name.path.empty() && !before) before = name.after;
    if (!before && copy == nullptr && (!name.after || !reads_contents())) return nullptr;

    Tracked tracked{
        .before = version_of(before), .marks = level.marks, .is_mount_point = is_masked(MaskKind::mount_point)};
    tracked.marks.hidden = tracked.marks.hidden || is_masked(MaskKind::hidden);
    tracked.marks.masked = is_masked(MaskKind::replaced) && tracked.before.state.is_file();
    tracked.holds_hidden = is_directory(before) && holds_hidden(layer_, name.path);
    const bool is_large = tracked.before.state.content.size > largest_eager_base && name.after && !tracked.marks.masked;
    if (is_large && !reads_contents()) return copy;
    if (is_large && is_same_file(name, *before)) {
      tracked.is_copy = true;
      tracked.stamp = stamp_of(name.after);
    } else if (tracked.marks.masked) {
      tracked.before.state.content = pack_.add(mask->content);
    } else if (before && !store(level.host, name.name, *before, tracked.before)) {
      tracked.marks.no_base = true;
    }
    // Asked after the read, so that a write during it counts.
    tracked.marks.no_base = tracked.marks.no_base || lacks_base(name, before, copy);
    tracked.after = tracked.before;
    if (tracked.is_copy) tracked.after = version_of(name.after);
    return &tree_.put(name.path, tracked);
  }

  // Opening a file for writing copies it up, changed or not.
  bool is_same_file(const Name& name, const Status& before) const {
    return before.st_mode == name.after->st_mode && before.st_size == name.after->st_size &&
           name.after->st_nlink == 1 && is_settled(name) &&
           have_same_content(name.level.host, name.level.layer, name.name, before);
  }

  bool lacks_base(const Name& name, const std::optional<Status>& before, const Tracked* copy) {
    if (copy != nullptr && (!before || copy->is_behind)) return true;
    if (copy != nullptr && !copy->is_from_stamps && copy->before != version_of(before)) return true;
    if (is_directory(before) && is_directory(name.after)) {
      // Adding an entry to a directory covers the trace of an earlier chmod.
      return before->st_mode != name.after->st_mode &&
             ask_if_unfollowed(name.path, false).value_or(to_nanoseconds(before->st_ctim) >= tree_.since_ns);
    }
    if (before) return is_unfollowed(name.path, *before);
    if (!request_.site.is_overlay() || !name.level.host || layer_.mask.contains(name.path)) return false;
    // What was copied up from a name that the host lacks, the host has deleted; or the workload has renamed to here.
    const auto is_deleted = ask_if_unfollowed(name.path, false);
    if (!is_deleted.value_or(to_nanoseconds(name.level.host.status().st_mtim) >= tree_.since_ns) ||
        (!is_directory(name.after) && name.after->st_nlink > 1) ||
        !was_copied_up(name.level.layer, name.name, *name.after))
      return false;
    if (is_deleted || is_directory(name.after)) return true;
    orphans_.push_back(name.path);
    return false;
  }

  void update(const Name& name, const Tracked& tracked) {
    if (name.after && !is_directory(name.after) && tracked.stamp == stamp_of(name.after)) return;
    Version now = version_of(name.after);
    if (name.after && !store(name.level.layer, name.name, *name.after, now))
      fail_errno("cannot read ", printable(name.path));
    for (const Version* version : {&tracked.after, &std::as_const(now)}) {
      if (version->inode.is_shared) shared_.insert(version->inode.number);
    }
    if (tracked.after.state.is_file() && tracked.before.state.is_file() && tracked.after.state != now.state)
      may_have_renamed_ = may_have_renamed_ || !name.after || !was_copied_up(name.level.layer, name.name, *name.after);
    const Stamp stamp = now.state.has_content() && is_settled(name) ? stamp_of(name.after) : Stamp();
    if (tracked.after != now) record(name, now);
    if (tracked.stamp == stamp && tracked.after.inode.number == now.inode.number &&
        tracked.after.inode.is_shared == now.inode.is_shared)
      return;
    Tracked& edited = tree_.edit(name.path);
    edited.stamp = stamp;
    edited.after.inode = now.inode;
  }

  // A second write to a mapped page moves no time.
  bool is_settled(const Name& name) const {
    return trusts_stamps_ && to_nanoseconds(name.after->st_ctim) < tick_ns_ &&
           !(request_.may_be_mapped && (name.after->st_nlink > 1 || request_.may_be_mapped(name.path)) &&
             is_open_for_writing(name.level.layer, name.name));
  }

  void record(const Name& name, const Version& now) {
    Tracked& tracked = tree_.edit(name.path);
    tracked.is_from_stamps = false;
    if (step_ != nullptr) {
      const auto [change, is_new] = step_->paths.try_emplace(name.path, tracked);
      if (is_new) {
        change->second.base = tracked.before.state;
        change->second.was_at_base = !tracked.differs();
        change->second.before = tracked.after;
      }
      change->second.after = now;
      change->second.is_noise = is_refreshed_index(name, change->second);
    }
    tracked.after = now;
    tracked.is_noise = is_refreshed_index(name, tracked);
  }

  // `git status` rewrites the index with fresh cached data.
  bool is_refreshed_index(const Name& name, const Tracked& tracked) {
    const FileState& before = tracked.before.state;
    const FileState& after = tracked.after.state;
    if (name.name != "index" || !before.is_file() || !after.is_file() || before == after ||
        std::max(before.content.size, after.content.size) > git::largest_index ||
        !(name.level.host.status_of("HEAD") || name.level.layer.status_of("HEAD")))
      return false;
    const PackReader contents = pack_.reader();
    return stage_the_same_confined(contents.load(before.content), contents.load(after.content));
  }

  // False when the file cannot be opened. The version then has no bytes.
  bool store(const Dir& directory, const std::string& name, const Status& status, Version& version) {
    Content& content = version.state.content;
    if (version.state.is_symlink()) content = pack_.add(directory.read_link(name));
    if (!version.state.is_file()) return true;
    // Read once, however many names it has.
    const std::pair identity{status.st_dev, status.st_ino};
    if (const auto known = linked_.find(identity); known != linked_.end()) return content = known->second, true;
    const Fd file = open_unnoticed(directory, name);
    content = file ? pack_.add(file, status.st_size) : pack_.add("");
    if (file && status.st_nlink > 1) linked_.emplace(identity, content);
    return static_cast<bool>(file);
  }

  const ScanRequest& request_;
  const Layer& layer_;
  const DirtyPaths* where_;
  Tree& tree_;
  Tree* step_;
  PackWriter& pack_;
  std::int64_t tick_ns_ = current_tick_ns();
  bool trusts_stamps_ = has_reliable_times(request_.site.top);
  std::uint64_t long_path_bytes_ = 0;
  std::map<std::pair<dev_t, ino_t>, Content> linked_;
  std::set<std::uint64_t> shared_;
  Strings orphans_;
  // A host file has left its name, so an orphan may be that file.
  bool may_have_renamed_ = false;
};

}  // namespace

Dir Site::open_host() const {
  Dir host = layer->source.empty() ? Dir() : Dir::try_open(layer->source);
  return host && (layer->source_inode == 0 || host.status().st_ino == layer->source_inode) ? std::move(host) : Dir();
}

Site open_site(const Layer& layer, const Dir& sandbox, std::size_t index) {
  return {&layer,
          sandbox.child(cat(layers_folder_name, '/', index, layer.kind == Layer::Kind::overlay ? "/upper" : "/tree"))};
}

void scan_layer(const ScanRequest& request, Tree& tree, Tree* step, PackWriter& pack) {
  if (!request.where.empty()) LayerScanner(request, tree, step, pack).scan();
}

void store_copy(const Site& site, const std::string& path, Tree& tree, PackWriter& pack) {
  const Tracked* copy = tree.find(path);
  if (copy == nullptr || !copy->is_copy || copy->is_unwritten || !copy->after.state.is_file() ||
      site.layer->mask.contains(path))
    return;
  const Fd file = site.top.try_open_file(path, open_for_reading);
  Status status{};
  const auto is_untouched = [&] { return ::fstat(file.number(), &status) == 0 && stamp_of(status) == copy->stamp; };
  if (!file || !is_untouched() || static_cast<std::uint64_t>(status.st_size) > largest_eager_base) return;
  Version version = version_of(status);
  version.state.content = pack.add(file, status.st_size);
  if (is_untouched()) tree.put(path, {.before = version, .after = version});
}

}  // namespace remand
