#include "trees/tracker.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "trees/follow/build_times.hpp"
#include "trees/follow/follow_plan.hpp"
#include "trees/layers.hpp"
#include "trees/rebase.hpp"
#include "trees/seal.hpp"
#include "trees/view.hpp"

namespace remand {
namespace {

constexpr std::string_view unnamed_suffix = " (deleted)";
// Events are taken in batches, and an editor's save is several.
constexpr std::uint64_t batch_ms = 10;
constexpr std::uint64_t poll_interval_ms = 400;
constexpr std::uint64_t rest_ms = 1000;
constexpr std::uint64_t slice_ms = 4;

bool is_followed_read_only(const Grant& grant) {
  return grant.means == Grant::Means::overlay && grant.mode == MountMode::read_only &&
         grant.reason == Grant::Reason::declared;
}

}  // namespace

const Strings& spellings(Tracker::Occasion /*any*/) {
  static const Strings names{"news", "command", "refresh"};
  return names;
}

Overlays open_overlays(const Plan& plan, FdView sandbox_root) {
  const Dir root(duplicate(sandbox_root));
  Overlays overlays;
  for (const Layer& layer : plan.layers) {
    if (layer.kind == Layer::Kind::overlay && !layer.inside.empty())
      overlays[layer.inside] = root.child(layer.inside.substr(1));
  }
  for (const Grant& grant : plan.grants) {
    if (Dir top = is_followed_read_only(grant) ? root.try_child(grant.path.substr(1)) : Dir())
      overlays[grant.path] = std::move(top);
  }
  return overlays;
}

Tracker::Tracker(const Setup& setup) : setup_(setup), history_(setup.sandbox), watches_(setup.state_directory) {
  if (!setup_.has_fresh_layers) open_layers();
  for (const Grant& grant : setup_.plan.grants) {
    const auto top = is_followed_read_only(grant) ? setup_.overlays.find(grant.path) : setup_.overlays.end();
    const auto never = [](const std::string&) { return false; };
    if (top != setup_.overlays.end())
      read_only_.emplace_back(top->second.fd(), watches_, HostWatch::Subject{grant.source.path, "", never, never},
                              setup_.mounted_ns);
  }
}

void Tracker::open_layers() {
  const std::vector<Layer>& all = setup_.plan.layers;
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (all[at].inside.empty()) continue;
    Site site = open_site(all[at], setup_.sandbox, at);
    site.view = (site.is_overlay() ? setup_.overlays.at(all[at].inside) : site.top).child("");
    Tree& tree = open_tree(history_, all[at], at, setup_.mounted_ns);
    layers_.emplace_back(setup_.plan, std::move(site), history_, tree, watches_, setup_.user_namespace,
                         setup_.started_ns);
    has_unfinished_moves_ = has_unfinished_moves_ ||
                            std::ranges::any_of(tree.paths, [](const auto& path) { return path.second.is_unwritten; });
  }
}

void Tracker::restore(const Strings& standing) {
  history_.adopt_sealed(setup_.plan.layers);
  remand::rebase(history_, standing);
  history_.require_room_in(setup_.plan.layers);
  Trees earlier = std::exchange(history_.state(), {});
  open_layers();
  is_pristine_ = true;
  for (TrackedLayer& layer : layers_) {
    const auto same = earlier.find(layer.site.layer->inside);
    const bool is_same = same != earlier.end() && same->second.source == layer.tree.source &&
                         same->second.reviewed == layer.tree.reviewed;
    is_pristine_ = !layer.restore(is_same ? std::move(same->second) : Tree()) && is_pristine_;
  }
  history_.set_has_layers(true);
}

bool Tracker::finish_moves(Activity activity) {
  if (!has_unfinished_moves_) return true;
  if (activity == Activity::running) return false;
  for (TrackedLayer& layer : layers_) layer.write();
  history_.save();
  has_unfinished_moves_ = false;
  return true;
}

void Tracker::look_for_writers(const ProcessFiles& files) {
  for (const auto& [paths, is_mapped] : {std::pair(&files.mapped, true), std::pair(&files.written, false)}) {
    for (const std::string& path : *paths) {
      const Grant* grant = setup_.plan.grant_at(path);
      const auto layer = std::ranges::find_if(
          layers_, [&](const TrackedLayer& any) { return grant != nullptr && any.site.layer->inside == grant->path; });
      if (layer == layers_.end()) continue;
      const std::string inner = join_path(layer->tree.only, relative_to(path, grant->path));
      // It may have other names, or a sandbox within this one may have given it this one.
      const Fd file = is_plain_relative(inner) ? layer->site.top.try_open_file(inner, O_PATH) : Fd();
      if (Status status{}; file && ::fstat(file.number(), &status) == 0) {
        const Tracked* tracked = layer->tree.find(inner);
        if (is_mapped || tracked == nullptr || tracked->stamp != stamp_of(status))
          layer->watch.add_written(inner, is_mapped);
      } else if (is_mapped) {
        for (TrackedLayer& any : layers_) {
          if (&any == &*layer || !path.ends_with(unnamed_suffix)) any.watch.add_written(std::nullopt, true);
        }
      }
    }
  }
}

ProcessFiles Tracker::survey(Survey extent, Activity activity) {
  for (TrackedLayer& layer : layers_) layer.watch.forget_mappings();
  if (activity == Activity::idle) return {};
  // A guest kernel has the files open in its processes' stead, under paths of its own.
  for (TrackedLayer& layer : layers_) {
    if (setup_.plan.has_guest) layer.watch.add_written(std::nullopt, true);
  }
  ProcessFiles files = survey_processes(Dir(duplicate(setup_.root)).child("proc"), extent);
  look_for_writers(files);
  return files;
}

bool Tracker::has_unscanned() const {
  return std::ranges::any_of(layers_, [](const TrackedLayer& layer) { return layer.watch.has_unscanned(); });
}

std::optional<HistoryEvent> Tracker::checkpoint(HistoryEvent event, Activity activity, std::int64_t floor) {
  watches_.read();
  if (activity == Activity::running && has_unscanned()) return std::nullopt;
  survey(Survey::writers, activity);
  if (activity == Activity::running && has_unscanned()) return std::nullopt;
  const std::uint64_t began_ms = elapsed_ms();
  for (TrackedLayer& layer : layers_) {
    if (activity != Activity::running) layer.scan();
  }
  if (checkpointed_ms_ == 0) learning_ms_ += elapsed_ms() - began_ms;
  checkpointed_ms_ = elapsed_ms();
  rest_due_ms_.reset();
  if (!history_.has_layers()) history_.set_has_layers(true);
  event = history_.commit(std::move(event));
  history_.prune(setup_.disk_budget, floor);
  return event;
}

void Tracker::journal_rewind(TrackedLayer& layer, Tree& way, std::int64_t built_ns, bool is_busy, HistoryEvent& event) {
  std::vector<NewVersion> files;
  for (auto& [path, wanted] : way.paths) {
    const Tracked* now = layer.tree.find(path);
    if (wanted.after.state.is_file() && built_ns != 0)
      files.push_back({path, &wanted.after.modified_ns, now == nullptr || now->after.state != wanted.after.state});
  }
  const Dir host = layer.site.open_host();
  BuildRoles roles(host);
  if (host) outdate_builds(std::move(files), built_ns, roles);
  if (host && layer.host) {
    layer.host->catch_up();
    files = layer.list_versions(way);
    for (NewVersion& file : files)
      file.replaces_input = file.replaces_input && *file.modified_ns <= layer.host->written_ns();
    outdate_builds_in(host, std::move(files), 0);
  }

  Tree& step = tree_in(history_.step(), layer.site.layer->inside, layer.tree);
  for (const auto& [path, wanted] : way.paths) {
    if (is_busy && is_in_use(layer.site, path)) {
      event.kept.push_back(layer.name_of(path));
      continue;
    }
    const Tracked* known = layer.tree.find(path);
    Tracked now =
        known != nullptr && !known->is_copy ? *known : Tracked{.before = wanted.before, .after = wanted.before};
    Tracked& change = step.paths[path] = {.before = now.after, .after = wanted.after, .was_at_base = !now.differs()};
    change.base = now.before.state;
    change.marks = now.marks;
    if (layer.tree.reviewed && now.before.state != wanted.before.state) now.before = wanted.before;
    if (layer.tree.reviewed) now.marks = wanted.marks;
    change.is_mount_point = now.is_mount_point;
    now.after = wanted.after;
    now.is_noise = now.is_behind = now.is_from_stamps = false;
    now.is_unwritten = true;
    layer.tree.put(path, now);
  }
}

std::optional<HistoryEvent> Tracker::rewind(std::int64_t target, bool keeps_running, Activity activity) {
  if (activity == Activity::running) return std::nullopt;
  Trees way = history_.way_back_to(target);
  // What has been built from a later version, and is not rewound with it.
  std::int64_t kept_ns = 0;
  for (const auto& [inside, tree] : way) {
    if (keeps_running && !tree.reviewed && !tree.paths.empty())
      kept_ns = std::max(kept_ns, newest_change_in(history_.state().at(inside)));
  }
  const bool crosses_apply = !history_.applies().empty() && history_.applies().back().checkpoint > target;
  HistoryEvent event{.kind = HistoryEvent::Kind::rewind, .restores = target};
  for (TrackedLayer& layer : layers_) {
    const auto tree = way.find(layer.site.layer->inside);
    if (tree == way.end() || (keeps_running && !layer.tree.reviewed)) continue;
    if (crosses_apply && layer.host) layer.host->catch_up();
    journal_rewind(layer, tree->second, std::max(kept_ns, crosses_apply && layer.host ? layer.host->written_ns() : 0),
                   activity != Activity::idle, event);
  }
  event = history_.commit(std::move(event));
  has_unfinished_moves_ = true;
  finish_moves(activity);
  return event;
}

bool Tracker::walk_until(std::uint64_t deadline_ms) {
  const std::uint64_t began_ms = elapsed_ms();
  bool is_done = true;
  for (TrackedLayer& layer : layers_) is_done = (!layer.host || layer.host->walk_until(deadline_ms)) && is_done;
  for (ReadOnlyOverlay& overlay : read_only_) is_done = overlay.host.walk_until(deadline_ms) && is_done;
  if (!has_walked_) learning_ms_ += elapsed_ms() - began_ms;
  has_walked_ = has_walked_ || is_done;
  return is_done;
}

std::optional<Followed> Tracker::follow(Occasion occasion, Activity activity) {
  Followed report;
  // The first look-up of a name finds the host's present entry, so the first command need not wait for a long walk.
  const bool may_hurry = std::exchange(is_pristine_, false) && occasion == Occasion::command;
  if (!walk_until(may_hurry ? elapsed_ms() + 5 * slice_ms : UINT64_MAX) && may_hurry) return report;
  const std::uint64_t began_ms = elapsed_ms();
  for (ReadOnlyOverlay& overlay : read_only_) {
    overlay.host.catch_up();
    if (!std::exchange(overlay.host.changes, {}).empty()) drop_cached_names({overlay.top}, setup_.user_namespace);
  }
  std::optional<ProcessFiles> files;
  const auto look = [&]() -> const ProcessFiles& {
    return files ? *files : files.emplace(survey(Survey::everything, activity));
  };
  for (TrackedLayer& layer : layers_) {
    if (!layer.host) continue;
    if (layer.site.is_overlay() || occasion == Occasion::refresh) {
      if (!layer.follow(activity, occasion != Occasion::news, look, report)) return std::nullopt;
    } else {
      layer.host->catch_up();
      layer.store_bases();
    }
  }
  // It takes no more than a fifth of the time, as long as that keeps a change within a second of its making.
  const std::uint64_t took_ms = elapsed_ms() - began_ms;
  follow_from_ms_ = elapsed_ms() + std::min(4 * took_ms, std::max(poll_interval_ms, took_ms));
  follow_due_ms_.reset();
  return report;
}

void Tracker::doubt_events() {
  watches_.read();
  for (TrackedLayer& layer : layers_) {
    if (layer.tree.reviewed) layer.watch.doubt_links();
  }
}

std::optional<std::string> Tracker::publish(const std::string& workspace) {
  if (std::exchange(published_revision_, history_.revision()) == history_.revision()) return std::nullopt;
  return history_.publish(workspace, Checkpoints::Contents::shared).digest;
}

void Tracker::prepare_for_apply() {
  setup_.sandbox.child(history_folder_name).remove_tree(host_written_file_name);
  std::int64_t written_ns = 0;
  for (TrackedLayer& layer : layers_) {
    if (!layer.tree.reviewed) continue;
    watches_.read();
    if (!layer.host->is_complete()) return;
    layer.host->catch_up();
    written_ns = std::max(written_ns, layer.host->written_ns());
  }
  setup_.sandbox.child(history_folder_name).replace(host_written_file_name, cat(written_ns));
}

void Tracker::rebase(const Strings& standing) {
  const auto moved = remand::rebase(history_, standing);
  for (TrackedLayer& layer : layers_) {
    const auto paths = moved.find(layer.site.layer->inside);
    if (paths == moved.end() || !layer.host) continue;
    for (const auto& path : paths->second) {
      layer.host->changes[path].is_written = true;
      has_unfinished_moves_ = has_unfinished_moves_ || layer.tree.find(path)->is_unwritten;
    }
  }
  finish_moves(Activity::paused);
}

void Tracker::store_bases() {
  if (has_unfinished_moves_) return;
  watches_.read();
  for (TrackedLayer& layer : layers_) layer.store_bases();
  if (history_.has_unsaved()) history_.save();
}

void Tracker::set_mood(const Mood& mood) {
  mood_ = mood;
  has_wished_ = false;
}

void Tracker::add_to(Waits& waits) {
  const std::uint64_t now_ms = elapsed_ms();
  const auto wake_at = [&](std::uint64_t time_ms) { waits.limit(left_of(time_ms, now_ms)); };
  now_ms < listen_from_ms_ ? wake_at(listen_from_ms_) : waits.add(watches_.fd());
  // Any job may have read the events that tell of these, so the descriptor would not wake this process for them.
  if (!has_walked_ || any_host(&HostWatch::has_more_to_walk)) wake_at(setup_.walk_from_ms);
  if (!mood_.is_running || has_wished_) return;
  if (mood_.follows && has_walked_ && !follow_due_ms_ && has_news()) wake_at(now_ms);
  const auto is_unbased = [](const TrackedLayer& layer) { return layer.host && layer.watch.has_unbased(); };
  if (std::ranges::any_of(layers_, is_unbased)) wake_at(listen_from_ms_);
  if (needs_polling()) wake_at(poll_due_ms_);
  if (follow_due_ms_) wake_at(*follow_due_ms_);
  if (rest_due_ms_) wake_at(*rest_due_ms_);
}

bool Tracker::any_host(bool (HostWatch::*has)() const) const {
  return std::ranges::any_of(layers_, [&](const TrackedLayer& layer) { return layer.host && (*layer.host.*has)(); }) ||
         std::ranges::any_of(read_only_, [&](const ReadOnlyOverlay& overlay) { return (overlay.host.*has)(); });
}

bool Tracker::needs_polling() const {
  return std::ranges::any_of(layers_, [](const TrackedLayer& layer) { return layer.watch.needs_polling(); }) ||
         any_host(&HostWatch::needs_polling);
}

// A copied layer keeps its news until a refresh.
bool Tracker::has_news() const {
  return std::ranges::any_of(layers_, [](const auto& layer) { return layer.site.is_overlay() && layer.has_news(); }) ||
         std::ranges::any_of(read_only_, [](const auto& overlay) { return !overlay.host.changes.empty(); });
}

std::optional<Tracker::Wish> Tracker::work() {
  const std::uint64_t began_ms = elapsed_ms();
  if (began_ms >= listen_from_ms_ && watches_.read()) listen_from_ms_ = began_ms + batch_ms;
  const bool has_walked = began_ms >= setup_.walk_from_ms && walk_until(began_ms + slice_ms);
  if (!mood_.is_running || has_wished_) return std::nullopt;
  has_wished_ = has_unfinished_moves_;
  if (has_unfinished_moves_) return Wish::follow;

  const bool polls = needs_polling() && began_ms >= poll_due_ms_;
  for (TrackedLayer& layer : layers_) {
    if (polls || layer.watch.has_unbased() || (!layer.site.is_overlay() && layer.has_news())) layer.store_bases();
    if (mood_.awaits_rest && layer.tree.reviewed && layer.watch.has_unscanned() &&
        (layer.watch.needs_polling() ? !rest_due_ms_ : layer.watch.heard_ms() > checkpointed_ms_))
      rest_due_ms_ = std::max(rest_due_ms_.value_or(0),
                              layer.watch.needs_polling() ? began_ms + 10 * rest_ms : layer.watch.heard_ms() + rest_ms);
  }
  if (history_.has_unsaved()) history_.save();
  if (has_news() && !follow_due_ms_) follow_due_ms_ = std::max(follow_from_ms_, began_ms + batch_ms);
  std::optional<Wish> wish;
  if (!mood_.follows || !has_walked) {
    follow_due_ms_.reset();
  } else if ((polls || began_ms >= follow_due_ms_.value_or(UINT64_MAX)) && !follow(Occasion::news, Activity::running)) {
    wish = Wish::follow;
  }
  if (polls) poll_due_ms_ = elapsed_ms() + std::max(poll_interval_ms, 10 * (elapsed_ms() - began_ms));
  if (!wish && began_ms >= rest_due_ms_.value_or(UINT64_MAX)) wish = Wish::checkpoint;
  has_wished_ = wish.has_value();
  return wish;
}

}  // namespace remand
