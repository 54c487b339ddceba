// The supervisor's end of a command's seccomp listener: it logs each exec, has a directory rebuilt
// before a rename that would fail, and puts a preallocation to the disk budget. It is never the
// boundary: each call that it lets go on is one that the sandbox permits anyway.
#pragma once

#include <deque>
#include <optional>

#include "audit/log.hpp"
#include "budget/watchdog.hpp"
#include "jail/jail.hpp"

struct seccomp_notif;

namespace remand {

class Interceptor {
 public:
  struct Context {
    const Plan& plan;
    Jail& jail;
    AuditLog& audit;
    Watchdog& watchdog;
    FdView cgroup;
    // Fields for each record.
    const Json& tag;
  };

  // `launching` stays open at its other end until the command's own exec, which is logged already.
  Interceptor(Fd listener, Fd launching, const Context& context);

  FdView listener() const { return listener_; }
  bool is_launching() const { return launching_ && !is_readable(launching_); }
  bool is_repairing() const { return !repairs_.empty(); }
  // Call when the listener is readable. A call that would overrun a budget is left waiting.
  std::optional<Overrun> serve();
  // Call for each job that ends, so that the rename that waited for it goes on.
  void job_ended(JobId job);

 private:
  struct Repair {
    std::uint64_t call;
    Strings directories;
  };

  void answer(std::uint64_t call, int error = 0) const;
  void serve_exec(const seccomp_notif& call);
  void serve_rename(const seccomp_notif& call);
  std::optional<Overrun> serve_preallocation(const seccomp_notif& call);
  std::optional<std::string> stuck_directory(const std::string& path) const;
  void start_next_repair();

  Fd listener_;
  Fd launching_;
  Context context_;
  // One at a time, since two could meet in one tree. The first is under way.
  std::deque<Repair> repairs_;
  JobId repair_job_ = 0;
};

}  // namespace remand
