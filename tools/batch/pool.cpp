#include "batch/pool.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/digest.hpp"
#include "base/system/waits.hpp"
#include "base/units.hpp"
#include "batch/results.hpp"
#include "bundle/archive.hpp"
#include "bundle/bundle.hpp"
#include "cli/output.hpp"
#include "host/knowledge.hpp"
#include "review/rules.hpp"

namespace remand {
namespace {

// A worker's exit status when its command died of a signal that may have been meant for the whole batch.
constexpr int worker_saw_signal = 3;
// Slurm and a shutdown signal every process, one after another. This is how long the pool waits for its own.
constexpr int signal_spread_ms = 200;
// For a cancelled task to end and have its secrets revoked, and then for the kernel to clear up after a kill.
constexpr std::uint64_t worker_grace_ms = 2000;

struct Worker {
  BatchTask task;
  std::string bundle_draft;
  Fd result;
  // Raised when its command has ended, and only sealing and clearing up remain.
  Fd halt;
  bool has_halted = false;
};

// What is done once here, no worker does again. libarchive loads iconv at first use.
void prepare_for_forks() {
  preload_rules();
  host_knowledge();
  credential_knowledge();
  const Fd nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  ArchiveWriter archive(nowhere);
  archive.begin_member("first", 0);
  archive.finish();
}

class Pool {
 public:
  Pool(const BatchTerms& terms, const Scratch& scratch, const PoolOptions& options, Interruption& interruption)
      : terms_(terms),
        scratch_(scratch),
        options_(options),
        interruption_(interruption),
        exits_(listen_for_signals({SIGCHLD})) {
    // A worker does not wait for its sandbox's init, which then becomes a child, and can be waited for.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    prepare_for_forks();
  }
  Pool(const Pool&) = delete;

  ~Pool() {
    for (const int number : {SIGTERM, SIGKILL}) {
      for (const auto& [pid, worker] : workers_) ::kill(pid, number);
      reap_all();
    }
  }

  void run(TaskQueue& queue) {
    while (interruption_.heard() == 0) {
      while (has_room()) {
        auto task = queue.next();
        if (!task) break;
        launch(std::move(*task));
      }
      if (workers_.empty()) return;
      Waits waits;
      waits.add(interruption_.fd());
      for (auto& [pid, worker] : workers_) {
        if (!worker.has_halted)
          waits.add(worker.halt, [this, &halted = worker.has_halted](short) { halted = interruption_.heard() == 0; });
      }
      waits.add(exits_, [this](short) { collect(); });
      waits.wait();
    }
    wind_down();
  }

 private:
  std::size_t count_halted() const {
    return std::count_if(workers_.begin(), workers_.end(), [](const auto& entry) { return entry.second.has_halted; });
  }

  // Clearing up mostly waits for the disk, so the next command starts meanwhile. A width of one keeps to the order.
  bool has_room() const {
    const std::size_t width = options_.width;
    return workers_.size() - count_halted() < width && workers_.size() < (width == 1 ? 1 : 2 * width);
  }

  // A task whose command had ended before the interruption gets its result, however long sealing takes.
  void wind_down() {
    if (count_halted() == 0) return;
    for (const auto& [pid, worker] : workers_) {
      if (!worker.has_halted) ::kill(pid, SIGTERM);
    }
    while (count_halted() != 0 && !interruption_.is_repeated()) {
      if (is_readable(exits_, 100)) collect();
    }
  }

  void launch(BatchTask task) {
    Worker worker{std::move(task), cat(options_.drafts, '/', random_hex(8)), Fd(::memfd_create("result", MFD_CLOEXEC)),
                  make_event()};
    const pid_t parent = ::getpid();
    const pid_t pid = worker.result ? ::fork() : -1;
    if (pid < 0) fail_errno("cannot start a task; try a smaller -j");
    if (pid == 0) ::_exit(work(worker, parent));
    workers_.emplace(pid, std::move(worker));
    shows_warnings_ = false;
  }

  // In the child. Its session has no terminal, so Ctrl-C comes to the pool alone and no task can prompt.
  int work(const Worker& worker, pid_t parent) const noexcept {
    std::array kept{worker.result.number(), worker.halt.number()};
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent || ::setsid() < 0 || !close_all_except(kept))
      return exit_failed;
    if (const Fd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC)); ::dup2(nothing.number(), STDIN_FILENO) < 0)
      return exit_failed;
    interruption_.restore_mask();
    Json line;
    bool may_be_for_batch = true;
    try {
      const TaskResult ended = run_and_bundle(worker);
      const int status = ended.result.exit_code();
      may_be_for_batch = status == 128 + SIGTERM || status == 128 + SIGKILL;
      line = ended;
    } catch (const std::exception& error) {
      line = result_line(worker.task, {ErrorInfo::of(error)});
    }
    if (!try_write_all(worker.result, line.merge(options_.about).dump())) return exit_failed;
    return may_be_for_batch ? worker_saw_signal : 0;
  }

  TaskResult run_and_bundle(const Worker& worker) const {
    const BatchTask& task = worker.task;
    StartRequest request = terms_.start_request_for(task);
    const Store& store = scratch_.store();
    request.store = store;
    const Labels labels = request.requester.about.labels;
    const auto warn = [this](const Blueprint& blueprint) {
      for (const auto& warning : shows_warnings_ ? warnings_shown(blueprint, Warning::Shown::always) : Strings())
        say(cat("warning: ", warning));
    };
    auto [result, sealed] = run_task(std::move(request), {true, warn, [&] { raise_event(worker.halt); }});
    result.changes = to_json(sealed.set, sealed.changes);

    const auto folder = store.open(result.sandbox.id);
    const Fd bundle(::open(worker.bundle_draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!bundle || !folder) fail_errno("cannot write a bundle in ", printable(options_.drafts));
    write_bundle(*folder, bundle);
    store.remove(*folder);
    // The log is in the bundle now.
    result.sandbox.audit.path.reset();
    return {task.id, task.digest,           bundle_path_of(task.id), ::lseek(bundle.number(), 0, SEEK_END),
            labels,  result_format_version, std::move(result)};
  }

  void collect() {
    next_signal(exits_);
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = workers_.extract(pid);
      if (!ended) continue;
      const bool stands = status == 0 ? ended.mapped().has_halted || interruption_.heard() == 0
                                      : interruption_.heard(signal_spread_ms) == 0;
      if (stands) deliver(ended.mapped(), status);
    }
  }

  void deliver(const Worker& worker, int status) const {
    if (status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == worker_saw_signal)) {
      ::lseek(worker.result.number(), 0, SEEK_SET);
      return options_.deliver(read_all(worker.result, "a task's result"), worker.bundle_draft);
    }
    const Error error(code::system, cat("the task's supervisor ended early",
                                        WIFSIGNALED(status) ? cat(", by signal ", WTERMSIG(status)) : ""));
    options_.deliver(result_line(worker.task, {ErrorInfo::of(error)}).merge(options_.about).dump(),
                     worker.bundle_draft);
  }

  void reap_all() noexcept {
    for (const auto deadline = elapsed_ms() + worker_grace_ms; elapsed_ms() < deadline;) {
      const pid_t pid = ::waitpid(-1, nullptr, WNOHANG);
      if (pid < 0) return;
      if (pid == 0 && is_readable(exits_, 100)) next_signal(exits_);
      workers_.erase(pid);
    }
  }

  const BatchTerms& terms_;
  const Scratch& scratch_;
  const PoolOptions& options_;
  Interruption& interruption_;
  Fd exits_;
  std::map<pid_t, Worker> workers_;
  // Those of the first task. Every result has its own.
  bool shows_warnings_ = true;
};

}  // namespace

void run_pool(TaskQueue& queue, const BatchTerms& terms, const Scratch& scratch, const PoolOptions& options,
              Interruption& interruption) {
  Pool(terms, scratch, options, interruption).run(queue);
}

}  // namespace remand
