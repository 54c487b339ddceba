// What a task adds to a sandbox's life: its command's caller is this process, and that command's end is the sandbox's.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <tuple>

#include "supervisor/supervisor.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

// The kernel leaves these in a volatile overlay's work folder to refuse a second mount, which a task never makes. They
// have the mode 000, on which a caller's `rm -rf` of the state directory would fail while the trash is still there.
void open_volatile_marks(const Dir& sandbox, const std::vector<Layer>& layers) {
  for (std::size_t at = 0; at < layers.size(); ++at) {
    const std::string work = cat(layers_folder_name, '/', at, "/work/work");
    if (layers[at].kind != Layer::Kind::overlay) continue;
    for (const char* folder : {"", "/incompat", "/incompat/volatile"})
      std::ignore = ::fchmodat(sandbox.number(), cat(work, folder).c_str(), 0700, 0);
    ::unlinkat(sandbox.number(), cat(work, "/incompat/volatile/dirty").c_str(), 0);
  }
}

}  // namespace

CommandReport Supervisor::run(const CommandSpec& spec, bool capture, const std::function<void()>& on_halt,
                              bool leaves_trash) {
  Job& job = workload_.spare();
  Jail& jail = sandbox_.jail();
  const auto forward = [&](int number) {
    // First, since the command may catch the signal and go on.
    if (number != SIGUSR1 && number != SIGUSR2 && number != SIGCONT) sandbox_.network().cancel();
    // A frozen command would not hear it.
    jail.is_frozen() && number != SIGCONT ? job.kill() : job.signal(number);
  };
  Console console({capture, [&] { return duplicate(jail.root()); }},
                  {forward, [&](int number) { jail.signal_all(number); },
                   [&](const Strings& lines) { sandbox_.infer_denials(lines, {}, job.spec().directory, {}); }});
  Relay& relay = console.relay();
  relay.signals().output_limit = sandbox_.blueprint().limits.output_bytes.value_or(UINT64_MAX);
  commands_.start_task(spec, console);
  may_have_run_ = true;
  relay.close_command_ends();
  // The command's process needs a moment before it asks for anything.
  if (leaves_trash) open_volatile_marks(sandbox_.folder().dir, sandbox_.blueprint().plan.layers);

  while (!ending_.has_ended() && !job.has_outcome()) {
    Waits waits;
    console.add_to(waits);
    poll_once(std::move(waits));
    job.exceed(console.overrun());
  }
  JobResult& outcome = job.result();
  may_have_run_ = !outcome.failure;
  if (outcome.failure) throw Error(*outcome.failure);
  stop_commands(ending_.has_ended() ? "the sandbox was stopped" : "the task's command had ended");
  const JailUsage reaped = halt();
  console.finish(outcome.exit().outcome);
  if (!outcome.overrun) outcome.overrun = console.overrun();
  // A command that the gateway has cut off may have ended before the news came.
  job.exceed(sandbox_.network().overrun());
  sandbox_.infer_denials(console.last_complaints(SIZE_MAX, outcome.status != 0), outcome.missed_paths,
                         job.spec().directory, {});
  job.conclude(reaped);
  if (on_halt) on_halt();

  CommandReport report{{.exit = outcome.exit(), .message = outcome.explanation(), .accounts = sandbox_.accounts()}};
  CommandResult& result = report.result;
  result.accounts.usage = outcome.usage;
  ending_.exit = result.exit;
  ending_.accounts = result.accounts;
  result.discarded = sandbox_.discarded();
  report.sealed = sandbox_.finish(ending_, leaves_trash);
  hang_up(Done());

  result.sandbox = sandbox_.info();
  result.digest = report.sealed.set.digest;
  if (capture) result.output = console.captured();
  result.notices = sandbox_.network().notices();
  if (auto notice = describe_discarded(result.discarded, sandbox_.blueprint().plan)) result.notices.push_back(*notice);
  console.drop_told(result.notices);
  if (result.message) result.notices.push_back(*result.message);
  for (auto& line : sandbox_.trace() != nullptr ? sandbox_.trace()->describe_unused() : Strings())
    result.notices.push_back(std::move(line));
  return report;
}

}  // namespace remand
