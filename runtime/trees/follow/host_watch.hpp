// What the host has changed in one of its trees. Events tell, and a walk of the tree gives the same answer where there
// are none: at the start, after an overflow, and when watches run out.
#pragma once

#include <set>

#include "trees/follow/watches.hpp"
#include "trees/state.hpp"

namespace remand {

// With no flag set, the path is only worth a `stat`.
struct HostChange {
  bool is_written = false;
  // A watcher on the host has had an event for it.
  bool is_news = false;
  // The name was made, removed or given to another file.
  bool is_new_inode = false;
  bool has_new_attributes = false;
  // A folder below which anything may have gone.
  bool covers_below = false;
  // What an overlay copies up from now on may lack this change.
  bool is_unseen = false;

  HostChange& operator|=(const HostChange& other);
};
using HostChanges = std::map<std::string, HostChange, TreeOrder>;

class HostWatch {
 public:
  struct Subject {
    std::string source;
    // As in a Layer.
    std::string only;
    // What the sandbox is not shown, with all below it.
    std::function<bool(const std::string& path)> is_left_out;
    // Whether the sandbox may have a copy of its own, in which a write to the host's file does not show.
    std::function<bool(const std::string& path)> may_be_copied;
  };

  HostWatch(Watches& watches, Subject subject, std::int64_t since_ns);
  HostWatch(const HostWatch&) = delete;

  // Events tell of all that happens from now on.
  bool is_complete() const { return has_watches_ && !needs_walk_ && !is_walking_; }
  bool needs_polling() const { return !has_watches_; }
  bool has_more_to_walk() const { return needs_walk_ || !waiting_.empty(); }
  // Walks until that time at most. True when all is done.
  bool walk_until(std::uint64_t deadline_ms);
  // Brings `changes` up to now, and returns a time before which the host changed nothing else.
  std::int64_t catch_up();
  // Adds all that the host has below a folder.
  void add_tree(const std::string& path, const HostChange& change);

  // See `ScanRequest::is_unfollowed`.
  std::optional<bool> is_unfollowed(const std::string& path, bool is_folder) const;
  // The folders that have one of these inode numbers, as an overlay gives them.
  Strings folders_among(const std::set<std::uint64_t>& inodes) const;
  // The newest modification time among the files that a build could have written.
  std::int64_t written_ns() const { return written_ns_; }

  HostChanges changes;

 private:
  struct Visit {
    std::string path;
    // For each entry, whatever its times say.
    std::optional<HostChange> inherited;
    // It is part of a walk of the whole tree, for which the entries' times count too.
    bool is_by_times = false;
  };
  // As the last walk found it. The names are kept only where no event would tell that one has gone.
  struct Folder {
    ino_t inode = 0;
    Strings names;
  };

  void hear(const std::string& path, std::uint32_t mask);
  void begin_walk();
  void visit(const Dir& top, const Visit& folder);
  void examine(const std::string& path, const Status& status, const Visit& folder, bool has_new_names);
  bool ignores(const std::string& path) const;
  void note_written(const std::string& path, const Status& status);

  Watches& watches_;
  Subject subject_;
  Watches::Listener listener_;
  // A walk lists what has changed from this time on. The second is that time for the walk after the present one.
  std::int64_t since_ns_;
  std::int64_t walked_ns_ = 0;
  // The first time is the clock's, and a file's may be a tick older than the clock was when it was written.
  std::int64_t margin_ns_ = 10'000'000;
  std::int64_t written_ns_ = 0;
  bool has_watches_;
  bool needs_walk_ = true;
  bool is_walking_ = false;
  std::vector<Visit> waiting_;
  std::map<std::string, Folder> folders_;
  std::set<std::string> heard_;
};

// An apply builds each file under such a name, beside its place.
bool is_staged_name(std::string_view name);

}  // namespace remand
