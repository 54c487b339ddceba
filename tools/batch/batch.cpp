#include "batch/batch.hpp"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <unordered_set>

#include "base/path.hpp"
#include "base/system/process.hpp"
#include "batch/index_page.hpp"
#include "batch/pool.hpp"
#include "batch/progress.hpp"
#include "batch/slurm.hpp"
#include "batch/slurm_job.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"

namespace remand {
namespace {

constexpr std::size_t most_at_once = 100'000;

std::optional<std::size_t> count_from(const Arguments& arguments, std::string_view option) {
  const auto text = arguments.value(option);
  if (!text) return std::nullopt;
  const auto count = parse_number(*text);
  if (!count || *count == 0 || *count > most_at_once)
    fail(code::usage, option, " takes a number from 1 to ", most_at_once, ", not \"", printable(*text), '"');
  return count;
}

std::size_t usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

Arguments task_options_in(const Arguments& arguments) {
  Arguments options;
  for (const Option& option : with_start_options({})) {
    const std::string name = key_of(option);
    if (arguments.has(name)) options.given[name] = arguments.values(name);
  }
  return options;
}

// Nothing for the local engine.
std::optional<SlurmOptions> slurm_options_from(const Arguments& arguments) {
  const std::string engine = arguments.value("--engine").value_or("local");
  if (engine == "slurm") {
    if (!arguments.value("--node-dir").value_or("/").starts_with('/'))
      fail(code::usage, "--node-dir takes an absolute path");
    return SlurmOptions{.width = count_from(arguments, "--jobs"),
                        .pack = count_from(arguments, "--pack"),
                        .node_directory = arguments.value("--node-dir"),
                        .sbatch_options = arguments.values("--sbatch")};
  }
  if (engine != "local") fail(code::usage, "--engine takes local or slurm, not \"", printable(engine), '"');
  for (const char* option : {"--pack", "--node-dir", "--sbatch"}) {
    if (arguments.has(option)) fail(code::usage, option, " is for --engine slurm");
  }
  return std::nullopt;
}

struct Backlog {
  std::string path;
  std::size_t pending = 0;
  std::size_t finished = 0;
};

// Checks every line, and queues the tasks that have no result.
Backlog make_backlog(const std::string& tasks_path, const BatchTerms& terms, const Results& results) {
  Backlog backlog{join_path(results.work_path(), "queue")};
  const Fd file = Dir::open(results.work_path()).open_file(name_of(backlog.path), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  BufferedWriter queue(file, printable(backlog.path));
  std::unordered_set<std::uint64_t> checked;
  read_tasks(tasks_path, terms, [&](const BatchTask& task) {
    if (results.has(task)) return void(++backlog.finished);
    const auto setting = fingerprint(cat(task.manifest.value_or(""), '\0', task.workspace.value_or("")));
    if (!checked.contains(setting)) terms.start_request_for(task);
    checked.insert(setting);
    queue.write(queue_line(task));
    ++backlog.pending;
  });
  queue.flush();
  return backlog;
}

void run_locally(const Backlog& backlog, const BatchTerms& terms, std::size_t width, Results& results,
                 Interruption& interruption) {
  const Store state = open_store();
  const Scratch scratch(state, join_path(state.path(), "batches"));
  TaskQueue queue(backlog.path);
  const PoolOptions options{
      .width = width, .drafts = results.work_path(), .deliver = [&](std::string_view line, const std::string& draft) {
        results.add(line, draft);
      }};
  run_pool(queue, terms, scratch, options, interruption);
}

void report_batch(const BatchTally& tally, const Results& results, const Arguments& arguments) {
  const std::string index = join_path(results.path(), index_file_name);
  if (!arguments.has("--quiet")) say(cat(describe(tally), ". See ", printable(index)));
  if (tally.pending != 0) say("the batch was interrupted; the same command resumes it");
  if (!arguments.has("--json")) return;
  print_json(Json::object({{"version", 1},
                           {"finished", tally.finished},
                           {"pending", tally.pending},
                           {"failed", tally.failed},
                           {"held", tally.held},
                           {"flagged", tally.flagged},
                           {"denied", tally.denied}})
                 .set_bytes("results", join_path(results.path(), results_file_name))
                 .set_bytes("index", index));
}

int run_batch(const Arguments& arguments) {
  if (const auto pack = arguments.value("--slurm-job")) return run_slurm_job(arguments.operands[0], *pack);
  const auto out = arguments.value("--out");
  if (!out || out->empty()) fail(code::usage, "name the folder for the results with --out");
  const auto slurm = slurm_options_from(arguments);
  const std::size_t width = count_from(arguments, "--jobs").value_or(usable_cores());

  Results results(out->starts_with('/') ? *out : join_path(current_directory(), *out));
  settle_slurm_jobs(results);
  const BatchTerms terms{task_options_in(arguments), {results.path()}};
  Backlog backlog;
  try {
    backlog = make_backlog(arguments.operands[0], terms, results);
  } catch (const Error&) {
    results.withdraw();
    throw;
  }
  if (backlog.finished != 0 && !arguments.has("--quiet"))
    say(cat("resuming: ", counted(backlog.finished, "task"), " finished before, ", backlog.pending, " to run"));

  open_store().prepare();
  Interruption interruption;
  std::size_t pending = 0;
  {
    Progress progress(backlog.finished, backlog.pending, !arguments.has("--quiet"));
    results.on_added([&](const TaskResult& line) { progress.count(line.result.exit.is_success()); });
    if (slurm) {
      run_on_slurm(backlog.path, terms, *slurm, results, interruption);
    } else {
      run_locally(backlog, terms, width, results, interruption);
    }
    pending = progress.pending();
    results.on_added({});
  }
  const BatchTally tally = write_index(results, pending);
  results.remove_work();
  report_batch(tally, results, arguments);
  // Jobs that somebody cancelled through Slurm count as terminated.
  if (pending != 0) return 128 + (interruption.heard() != 0 ? interruption.heard() : SIGTERM);
  return tally.failed != 0 ? 1 : 0;
}

}  // namespace

CommandLine batch_line() {
  return {.operands = "TASKS.jsonl --out DIR",
          .least_operands = 1,
          .most_operands = 1,
          .options = with_start_options(
              {{"-o,--out", "DIR", "The folder for the results, the bundles and the index"},
               {"-j,--jobs", "N", "Tasks at once (default: one for each core; on Slurm, no limit)"},
               {"--engine", "local|slurm", "Where the tasks run (default: local)"},
               {"--pack", "N", "Slurm: tasks in one job (default: by the wall budget)"},
               {"--node-dir", "DIR", "Slurm: node-local disk for the layers (default: $SLURM_TMPDIR, or $TMPDIR)"},
               {"--sbatch", "OPTION", "Slurm: pass this to sbatch, as in --sbatch=--partition=short", true},
               {"--slurm-job", "PACK", "Slurm: what a job's script runs; not for use by hand"},
               {"-q,--quiet", "", "Print no progress and no summary"},
               json_option}),
          .example = "remand batch tasks.jsonl -j 8 --timeout 10m --out results",
          .run = run_batch};
}

}  // namespace remand
