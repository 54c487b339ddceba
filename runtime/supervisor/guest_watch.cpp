#include "supervisor/guest_watch.hpp"

#include <poll.h>

#include <algorithm>

#include "guest/guest.hpp"
#include "supervisor/sandbox.hpp"

namespace remand {

GuestWatch::GuestWatch(Sandbox& sandbox, Watchdog& watchdog, std::list<Job>& jobs)
    : sandbox_(sandbox),
      watchdog_(watchdog),
      jobs_(jobs),
      interceptor_(sandbox.guest()->kernel().take_listener(), Fd(),
                   {sandbox.blueprint(), sandbox.jail(), sandbox.audit(), watchdog, FdView(), no_tag_,
                    sandbox.network(), sandbox.enforcer(), sandbox.trace(), no_refusal_}) {}

void GuestWatch::add_to(Waits& waits) {
  Guest& guest = *sandbox_.guest();
  const auto has_died = [&guest] {
    return guest.failure(code::system, "the guest kernel died, and the command with it");
  };
  waits.add(guest.commands(), [has_died](short events) {
    if ((events & POLLHUP) != 0) throw has_died();
  });
  waits.add(guest.kernel().execs());
  waits.add(interceptor_.listener(), [this, has_died](short events) {
    if ((events & POLLIN) == 0) throw has_died();
    watchdog_.note_refusal(interceptor_.serve_guest_kernel());
  });
  // The jail's own init has only repairs to report.
  waits.add(sandbox_.jail().channel_of_init(), [this, has_died](short) {
    Message message;
    Attachments attached;
    if (!receive_message(sandbox_.jail().channel_of_init(), message, attached)) throw has_died();
    if (message.kind != Message::Kind::stopped) interceptor_.job_ended(message.job);
  });
}

void GuestWatch::log_execs() {
  GuestKernel& kernel = sandbox_.guest()->kernel();
  for (const GuestExec& exec : kernel.read_execs()) {
    const ExecRecord record{exec.argv, exec.path, exec.directory, !exec.is_whole};
    const auto job =
        std::find_if(jobs_.begin(), jobs_.end(), [&](Job& any) { return any.began_with(exec.job_process); });
    job != jobs_.end() ? job->log_guest_exec(record) : static_cast<void>(sandbox_.audit().record("exec", record));
  }
  // No exec may go unlogged.
  if (!kernel.execs()) throw sandbox_.guest()->failure(code::system, "the guest kernel died, and the command with it");
}

}  // namespace remand
