// The supervisor's care of a sandbox's files: it starts their tracker, asks it, and pauses the workload for it.
#pragma once

#include "store/live_state.hpp"
#include "supervisor/tracker_process.hpp"
#include "supervisor/workload.hpp"

namespace remand {

class Files {
 public:
  // Gives a live sandbox's fresh layers the changes of its last checkpoint. `mounted_ns` is from before they were made.
  Files(const Store& store, Sandbox& sandbox, Workload& workload, std::int64_t mounted_ns);
  Files(const Files&) = delete;
  ~Files();

  std::int64_t head() const { return head_; }
  // What the running commands need: that no checkpoint from `floor` on is pruned, and one whenever their edits rest.
  struct Needs {
    std::int64_t floor = INT64_MAX;
    bool checkpoints_edits = false;
  };
  void set_needs(const Needs& needs) { needs_ = needs; }

  // Brings in what the host has changed. Returns what the command's caller must be told.
  Strings prepare_for_command();
  // Each returns the event as it was logged.
  HistoryEvent checkpoint(HistoryEvent event);
  HistoryEvent rewind(std::int64_t target, bool keeps_running);
  HistoryEvent refresh();
  // For what running commands have written since.
  void catch_up();
  // Writes the change set as it is now, for `diff` and `apply`.
  void publish();
  // The workload stands still during `apply`, in which another process may change the host and the ledger.
  void lend(const std::function<void()>& apply);
  // Before the layers are sealed.
  void close();

  void add_to(Waits& waits);
  // After each round of waiting.
  void attend();

 private:
  Tracker::Mood mood() const;
  void start_tracker(bool has_fresh_layers);
  void retire_tracker();
  TrackerReply ask(const TrackerJob& job);
  TrackerReply ask_once(const TrackerJob& job);
  void while_paused(const std::function<void()>& work);
  Followed follow(Tracker::Occasion occasion);
  void take_step(std::int64_t from, const HistoryEvent& event);
  void grant_wish();
  void sync_if_due();
  void await_sync();

  Store store_;
  Sandbox& sandbox_;
  Workload& workload_;
  const SandboxFolder& folder_;
  std::int64_t mounted_ns_;
  std::uint64_t started_ms_;
  Overlays overlays_;
  // The host's folders below the layers. While one is open, it keeps its inode number, and no new folder can get that.
  std::vector<Dir> originals_;
  std::optional<TrackerProcess> tracker_;
  pid_t retired_ = -1;
  std::int64_t head_ = 0;
  Needs needs_;
  bool is_paused_ = false;
  // A command is starting or running, as far as the tracker has been told.
  bool is_running_ = false;
  // An apply has left the host half changed, which must not be taken for the host's own doing.
  bool is_host_unsettled_ = false;
  bool has_wish_ = false;
  // While a command runs, when to start a tracker if there is none. Otherwise, when to retire it.
  std::uint64_t start_at_ms_;
  std::uint64_t retire_at_ms_ = 0;
  std::optional<std::uint64_t> sync_due_ms_;
  pid_t syncer_ = -1;
  Fd syncer_exit_;
};

}  // namespace remand
