// The files of a running sandbox: checkpoints, the ways between them, and following the host.
//
// What may need the workload to stand still gives nothing while that is `running`, and is then asked again with it
// paused. After an error the tracker is given up, and the next one goes on from the saved state.
#pragma once

#include <list>

#include "base/system/waits.hpp"
#include "trees/tracked_layer.hpp"

namespace remand {

// The top of each overlay, by its path inside. They are opened before any command has run, while each mount is surely
// where the plan put it.
using Overlays = std::map<std::string, Dir>;
Overlays open_overlays(const Plan& plan, FdView sandbox_root);

class Tracker {
 public:
  struct Setup {
    const Plan& plan;
    const Dir& sandbox;
    std::string state_directory;
    const Overlays& overlays;
    FdView root;
    FdView user_namespace;
    // From before the layers were made.
    std::int64_t mounted_ns = 0;
    // Of the sandbox's first start.
    std::int64_t started_ns = 0;
    std::optional<std::uint64_t> disk_budget;
    // `restore` comes first.
    bool has_fresh_layers = false;
    // The host's trees are left alone until then, unless a request needs them.
    std::uint64_t walk_from_ms = 0;
  };

  // It needs the capabilities of the sandbox's user namespace.
  explicit Tracker(const Setup& setup);

  std::int64_t head() const { return history_.head(); }
  // How long it took to learn what another tracker would have to learn again.
  std::uint64_t learning_ms() const { return learning_ms_; }

  // Gives fresh layers the changes of the last checkpoint. `standing` is as for `rebase`.
  void restore(const Strings& standing);
  // False when a move was cut short, and the workload must be paused for it to be finished. All else needs this first.
  bool finish_moves(Activity activity);

  // Checkpoints from `floor` on are not pruned.
  std::optional<HistoryEvent> checkpoint(HistoryEvent event, Activity activity, std::int64_t floor);
  // After a checkpoint. With `keeps_running`, only in the reviewed trees, and not for files that are in use.
  std::optional<HistoryEvent> rewind(std::int64_t target, bool keeps_running, Activity activity);
  // Before a command, the paths that had to be kept are tried again. Only a refresh reaches the copied layers.
  enum class Occasion : std::uint8_t { news, command, refresh };
  std::optional<Followed> follow(Occasion occasion, Activity activity);

  // Has the next checkpoint look for what events can miss.
  void doubt_events();
  // Writes the change set unless it is as last time, and returns its digest if it did.
  std::optional<std::string> publish(const std::string& workspace);
  // Around an apply or an undo. The workload is not running.
  void prepare_for_apply();
  void rebase(const Strings& standing);
  void store_bases();

  // Between requests. A wish is for the workload to be paused, and is not repeated until the next request.
  enum class Wish : char { follow = 'f', checkpoint = 'c' };
  struct Mood {
    bool is_running = false;
    bool follows = true;
    // For a checkpoint each time that the writes to the reviewed trees have come to rest.
    bool awaits_rest = false;
  };
  void set_mood(const Mood& mood);
  void add_to(Waits& waits);
  std::optional<Wish> work();

 private:
  struct ReadOnlyOverlay {
    ReadOnlyOverlay(FdView opened, Watches& watches, HostWatch::Subject subject, std::int64_t since_ns)
        : top(opened), host(watches, std::move(subject), since_ns) {}
    FdView top;
    HostWatch host;
  };

  void open_layers();
  void look_for_writers(const ProcessFiles& files);
  ProcessFiles survey(Survey extent, Activity activity);
  bool walk_until(std::uint64_t deadline_ms);
  void journal_rewind(TrackedLayer& layer, Tree& way, std::int64_t built_ns, bool is_busy, HistoryEvent& event);
  bool has_unscanned() const;
  bool any_host(bool (HostWatch::*has)() const) const;
  bool needs_polling() const;
  bool has_news() const;

  Setup setup_;
  Checkpoints history_;
  Watches watches_;
  std::list<TrackedLayer> layers_;
  std::list<ReadOnlyOverlay> read_only_;
  bool has_unfinished_moves_ = false;
  // Nothing has looked a name up in the overlays yet.
  bool is_pristine_ = false;
  std::optional<std::uint64_t> published_revision_;
  Mood mood_;
  bool has_wished_ = false;
  bool has_walked_ = false;
  std::uint64_t learning_ms_ = 0;
  std::uint64_t listen_from_ms_ = 0;
  std::uint64_t poll_due_ms_ = 0;
  std::uint64_t follow_from_ms_ = 0;
  std::optional<std::uint64_t> follow_due_ms_;
  std::optional<std::uint64_t> rest_due_ms_;
  std::uint64_t checkpointed_ms_ = 0;
};

const Strings& spellings(Tracker::Occasion occasion);

}  // namespace remand
