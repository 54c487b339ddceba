#include "supervisor/files.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/units.hpp"
#include "trees/rebase.hpp"

namespace remand {
namespace {

constexpr std::uint64_t sync_delay_ms = 5000;
// A task that is over by then has no tracker, and one that is over by the second does not have the host watched.
constexpr std::uint64_t task_tracks_after_ms = 10;
constexpr std::uint64_t task_watches_after_ms = 400;
constexpr std::uint64_t restart_delay_ms = 1000;

// An idle sandbox gives its watches back, the later the longer they took to set.
std::uint64_t idle_ms_for(std::uint64_t learning_ms) {
  return std::clamp<std::uint64_t>(300 * learning_ms, 5000, 600'000);
}

}  // namespace

Files::Files(const Store& store, Sandbox& sandbox, Workload& workload, std::int64_t mounted_ns)
    : store_(store),
      sandbox_(sandbox),
      workload_(workload),
      folder_(sandbox.folder()),
      mounted_ns_(mounted_ns),
      started_ms_(elapsed_ms()),
      overlays_(open_overlays(sandbox.blueprint().plan, sandbox.jail().root())),
      start_at_ms_(started_ms_ + task_tracks_after_ms) {
  for (const Layer& layer : sandbox.blueprint().plan.layers) {
    if (layer.source_inode != 0) originals_.push_back(Dir::try_open(layer.source));
  }
  if (!sandbox.record().is_live()) return;
  is_host_unsettled_ = store_.has_journal(folder_.id);
  start_tracker(true);
  ask_once(tracking::Restore{standing_applies(folder_)});
  sync_due_ms_ = elapsed_ms() + sync_delay_ms;
}

Files::~Files() { await_sync(); }

Tracker::Mood Files::mood() const { return {is_running_, !is_host_unsettled_, needs_.checkpoints_edits}; }

void Files::start_tracker(bool has_fresh_layers) {
  const Blueprint& blueprint = sandbox_.blueprint();
  tracker_.emplace(Tracker::Setup{blueprint.plan, folder_.dir, store_.path(), overlays_, sandbox_.jail().root(),
                                  sandbox_.jail().user_namespace(), mounted_ns_, sandbox_.record().started_ns,
                                  blueprint.limits.disk_bytes, has_fresh_layers,
                                  sandbox_.record().is_live() ? 0 : started_ms_ + task_watches_after_ms},
                   mood());
}

void Files::retire_tracker() {
  try {
    if (tracker_) tracker_->ask(tracking::Retire(), Activity::running, mood());
    if (retired_ > 0) TEMP_FAILURE_RETRY(::waitpid(retired_, nullptr, 0));
    retired_ = tracker_ ? tracker_->let_go() : -1;
  } catch (const Error&) {
    // The next one goes on from the saved state.
  }
  tracker_.reset();
  has_wish_ = false;
}

void Files::while_paused(const std::function<void()>& work) {
  if (is_paused_) return work();
  workload_.while_paused([&] {
    is_paused_ = true;
    try {
      work();
    } catch (const Error&) {
      is_paused_ = false;
      throw;
    }
    is_paused_ = false;
  });
}

TrackerReply Files::ask_once(const TrackerJob& job) try {
  if (!tracker_) start_tracker(false);
  const Activity activity = !workload_.is_busy() ? Activity::idle : is_paused_ ? Activity::paused : Activity::running;
  TrackerReply reply = tracker_->ask(job, activity, mood());
  head_ = reply.head;
  retire_at_ms_ = elapsed_ms() + idle_ms_for(reply.learning_ms);
  return reply;
} catch (const Error&) {
  tracker_.reset();
  has_wish_ = false;
  start_at_ms_ = elapsed_ms() + restart_delay_ms;
  throw;
}

TrackerReply Files::ask(const TrackerJob& job) {
  TrackerReply reply;
  try {
    reply = ask_once(job);
  } catch (const Error& error) {
    // A move that was cut short is finished before the workload goes on. What a killed tracker left undone is done
    // anew.
    reply = ask_once(error.code() == code::transport ? job : tracking::FinishMoves());
    if (error.code() != code::transport) throw;
  }
  if (reply.needs_pause) while_paused([&] { reply = ask(job); });
  return reply;
}

Followed Files::follow(Tracker::Occasion occasion) {
  is_host_unsettled_ = is_host_unsettled_ && store_.has_journal(folder_.id);
  return is_host_unsettled_ ? ask(tracking::FinishMoves()).followed : ask(tracking::Follow{occasion}).followed;
}

Strings Files::prepare_for_command() {
  Strings notices;
  try {
    if (is_running_ && !workload_.is_busy()) catch_up();
    is_running_ = true;
    for (const auto& folder : follow(Tracker::Occasion::command).dead)
      notices.push_back(cat("the host has deleted ", printable(folder),
                            " while a process inside is in it, so it is listed as empty until that process leaves it"));
  } catch (const Error& error) {
    // It may be the command that frees the disk. Only a layer that is half moved must stop it.
    ask(tracking::FinishMoves());
    notices.push_back(cat("the command may not see the host's latest files: ", error.what()));
  }
  return notices;
}

void Files::take_step(std::int64_t from, const HistoryEvent& event) {
  if (event.checkpoint == from) return;
  if (!sync_due_ms_) sync_due_ms_ = elapsed_ms() + sync_delay_ms;
  const auto& secrets = sandbox_.blueprint().manifest.network.secrets;
  if (!std::ranges::all_of(secrets, &Secret::is_brokered)) {
    run_in_child([&] {
      const ChangeSet step = read_changes_between(folder_.dir, from, event.checkpoint, "");
      keep_findings(folder_, step, sandbox_.network().secrets().find_in(step));
      return std::string();
    });
  }
  Json record = Json::object({{"checkpoint", head_}, {"after", spelling_of(event.kind)}, {"changes", event.changes}});
  if (event.command != 0) record.set("command", event.command);
  sandbox_.audit().record("checkpoint", record);
}

HistoryEvent Files::checkpoint(HistoryEvent event) {
  is_running_ = workload_.is_busy();
  if (is_running_ && sandbox_.guest() != nullptr) sandbox_.guest()->flush();
  const std::int64_t from = head_;
  event = ask(tracking::Checkpoint{std::move(event), needs_.floor}).event;
  take_step(from, event);
  return event;
}

void Files::catch_up() {
  checkpoint({needs_.checkpoints_edits ? HistoryEvent::Kind::edits : HistoryEvent::Kind::background});
}

HistoryEvent Files::rewind(std::int64_t target, bool keeps_running) {
  HistoryEvent event;
  while_paused([&] {
    ask(tracking::DoubtEvents());
    const std::int64_t floor = std::exchange(needs_.floor, std::min(needs_.floor, target));
    catch_up();
    needs_.floor = floor;
    const std::int64_t from = head_;
    event = ask(tracking::Rewind{target, keeps_running}).event;
    take_step(from, event);
    follow(Tracker::Occasion::news);
  });
  return event;
}

HistoryEvent Files::refresh() {
  const bool has_copy = std::ranges::any_of(sandbox_.blueprint().plan.layers,
                                            [](const Layer& layer) { return layer.kind == Layer::Kind::copy; });
  // Whether a file comes late depends on all that has been written inside.
  if (has_copy) catch_up();
  Followed followed = follow(Tracker::Occasion::refresh);
  HistoryEvent event{.kind = HistoryEvent::Kind::refresh,
                     .checkpoint = head_,
                     .updated = followed.updated,
                     .kept = std::move(followed.kept)};
  if (event.updated != 0 && folder_.has_history()) append_event(folder_.dir, event);
  return event;
}

void Files::publish() {
  ask(tracking::DoubtEvents());
  catch_up();
  const auto digest = ask(tracking::Publish{sandbox_.record().workspace}).digest;
  if (!digest) return;
  run_in_child([&] {
    const ChangeSet set = read_change_list(folder_.dir).value();
    keep_findings(folder_, set, find_moved_out(set, sandbox_.thrown_places()));
    return std::string();
  });
  folder_.save(Ending{.findings = published_findings(folder_), .digest = *digest});
  note_published(folder_, sandbox_.audit().head());
}

void Files::lend(const std::function<void()>& apply) {
  while_paused([&] {
    catch_up();
    ask(tracking::PrepareForApply());
    apply();
    folder_.dir.child(history_folder_name).remove_tree(host_written_file_name);
    is_host_unsettled_ = store_.has_journal(folder_.id);
    ask(tracking::Rebase{standing_applies(folder_)});
    sync_due_ms_ = elapsed_ms();
    follow(Tracker::Occasion::news);
  });
}

void Files::close() {
  try {
    // The tracker knows which of the host's changes the sandbox has seen, where the last scan has only their times.
    if (tracker_ && sandbox_.record().is_live() && is_running_) catch_up();
  } catch (const Error&) {
    // The last scan meets the same error, and deals with it.
  }
  retire_tracker();
  overlays_.clear();
  await_sync();
}

void Files::add_to(Waits& waits) {
  const std::uint64_t now_ms = elapsed_ms();
  if (tracker_) waits.add(tracker_->wishes(), [this](short) { has_wish_ = true; });
  if (tracker_ && !is_running_) waits.limit(left_of(retire_at_ms_, now_ms));
  if (!tracker_ && workload_.is_busy()) waits.limit(left_of(start_at_ms_, now_ms));
  waits.add(syncer_exit_, [this](short) { await_sync(); });
  if (sync_due_ms_ && syncer_ < 0) waits.limit(left_of(*sync_due_ms_, now_ms));
}

void Files::grant_wish() {
  const auto wish = tracker_->take_wish();
  if (!wish) fail(code::transport, "the tracker has ended");
  *wish == Tracker::Wish::checkpoint ? catch_up() : while_paused([&] { follow(Tracker::Occasion::news); });
}

void Files::attend() {
  if (retired_ > 0 && ::waitpid(retired_, nullptr, WNOHANG) != 0) retired_ = -1;
  const bool is_live = sandbox_.record().is_live();
  try {
    // A task whose command has ended is about to be sealed.
    if (std::exchange(has_wish_, false) && tracker_ && (is_live || workload_.is_busy())) grant_wish();
    if (is_live && is_running_ && !workload_.is_busy()) catch_up();
    if (!tracker_ && workload_.is_busy() && elapsed_ms() >= start_at_ms_) {
      is_running_ = true;
      is_live ? static_cast<void>(ask(tracking::FinishMoves())) : start_tracker(false);
    }
    if (tracker_ && !is_running_ && elapsed_ms() >= retire_at_ms_) {
      follow(Tracker::Occasion::command);
      retire_tracker();
    }
  } catch (const Error&) {
    // Nobody has asked, so the error is left for whoever next does.
    tracker_.reset();
    start_at_ms_ = elapsed_ms() + restart_delay_ms;
  }
  sync_if_due();
}

void Files::sync_if_due() {
  if (syncer_ >= 0 || elapsed_ms() < sync_due_ms_.value_or(UINT64_MAX)) return;
  sync_due_ms_.reset();
  syncer_ = ::fork();
  if (syncer_ > 0) syncer_exit_ = Fd(::syscall(SYS_pidfd_open, syncer_, 0));
  if (syncer_ != 0) return;
  try {
    // It keeps neither the sandbox's lock nor a command's pipe.
    const Dir again = folder_.dir.child("");
    std::array kept{again.number()};
    if (close_all_except(kept)) sync_history(again);
  } catch (const Error&) {
    ::_exit(1);
  }
  ::_exit(0);
}

void Files::await_sync() {
  int status = 0;
  if (syncer_ > 0) TEMP_FAILURE_RETRY(::waitpid(syncer_, &status, 0));
  if (status != 0) sync_due_ms_ = elapsed_ms() + 12 * sync_delay_ms;
  syncer_ = -1;
  syncer_exit_.close();
}

}  // namespace remand
