#include "sandbox/interceptor.hpp"

#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/path.hpp"
#include "base/units.hpp"
#include "sandbox/remote_process.hpp"

namespace remand {
namespace {

// The kernel's own limit, unless the stack limit was raised.
constexpr std::size_t most_argument_bytes = 2 * mebibyte;

Fd open_inside(FdView root, const std::string& path, int flags, std::uint64_t resolve = 0) {
  return open_resolved(root, path.c_str(), O_PATH | flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve);
}

// The path without symlinks, if it names a directory.
std::optional<std::string> exact_directory(FdView root, const std::string& path, int flags) {
  const Fd directory = open_inside(root, path, O_DIRECTORY | flags);
  return directory ? RemoteProcess(::getpid()).path_of(directory.number()) : std::nullopt;
}

// /proc/self means nothing to the supervisor, so absence behind a symlink proves nothing, unless the
// symlink led to a directory.
bool is_surely_absent(FdView root, const std::string& path) {
  if (!path.starts_with('/') || path.ends_with('/')) return false;
  const Fd folder = open_inside(root, std::string(parent_of(path)), O_DIRECTORY);
  if (!folder) return !open_inside(root, path, 0, RESOLVE_NO_SYMLINKS) && errno == ENOENT;
  Status status{};
  return ::fstatat(folder.number(), std::string(name_of(path)).c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 &&
         errno == ENOENT;
}

std::optional<std::string> absolute_path(RemoteProcess& process, int directory, std::uint64_t address) {
  auto path = process.read_string(address, PATH_MAX);
  if (!path || path->starts_with('/')) return path;
  const auto start = process.path_of(directory);
  if (!start) return std::nullopt;
  return join_path(*start, *path);
}

}  // namespace

Interceptor::Interceptor(Fd listener, Fd launching, const Context& context)
    : listener_(std::move(listener)), launching_(std::move(launching)), context_(context) {
  // From Linux 6.6, SECCOMP_IOCTL_NOTIF_SET_FLAGS with SYNC_WAKE_UP hands the CPU straight to and
  // fro. That also narrows the moment in which a signal fails the call with EINTR.
  ::ioctl(listener_.number(), SECCOMP_IOW(4, __u64), 1);
}

std::optional<Overrun> Interceptor::serve() {
  seccomp_notif call{};
  if (::ioctl(listener_.number(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return std::nullopt;
  if (!is_launching()) launching_.close();
  if (launching_) {
    answer(call.id);
  } else if (call.data.nr == SYS_fallocate) {
    return serve_preallocation(call);
  } else if (call.data.nr == SYS_execve || call.data.nr == SYS_execveat) {
    serve_exec(call);
  } else {
    serve_rename(call);
  }
  return std::nullopt;
}

std::optional<Overrun> Interceptor::serve_preallocation(const seccomp_notif& call) {
  const auto descriptor = static_cast<int>(call.data.args[0]);
  const std::uint64_t offset = call.data.args[2];
  const std::uint64_t length = call.data.args[3];
  const bool takes_space =
      (call.data.args[1] & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) == 0 &&
      (offset | length) <= INT64_MAX;
  // A file that cannot be examined is taken to be an empty one in a layer.
  const auto path = RemoteProcess(static_cast<pid_t>(call.pid)).path_of(descriptor);
  const Grant* grant = path ? context_.plan.grant_at(*path) : nullptr;
  const bool is_in_layer =
      !path || (grant != nullptr && (grant->means == Grant::Means::overlay || grant->means == Grant::Means::copy ||
                                     context_.plan.keeps_on_disk(*grant)));
  if (takes_space && is_in_layer) {
    Status file{};
    ::stat(cat("/proc/", call.pid, "/fd/", descriptor).c_str(), &file);
    // A database grows its file by asking for the whole of it again.
    const std::uint64_t allocated = file.st_blocks * 512;
    if (auto overrun =
            context_.watchdog.admit_preallocation(std::min<std::uint64_t>(length, left_of(offset + length, allocated))))
      return overrun;
  }
  answer(call.id);
  return std::nullopt;
}

void Interceptor::answer(std::uint64_t call, int error) const {
  seccomp_notif_resp response{
      .id = call, .error = -error, .flags = error == 0 ? static_cast<__u32>(SECCOMP_USER_NOTIF_FLAG_CONTINUE) : 0};
  ::ioctl(listener_.number(), SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void Interceptor::serve_exec(const seccomp_notif& call) {
  RemoteProcess process(static_cast<pid_t>(call.pid));
  const bool has_directory = call.data.nr == SYS_execveat;
  const auto* arguments = call.data.args + (has_directory ? 1 : 0);
  const auto path = has_directory ? absolute_path(process, static_cast<int>(call.data.args[0]), arguments[0])
                                  : process.read_string(arguments[0], PATH_MAX);

  // A search of PATH tries many files that are not there. To keep them out of the log, the answer
  // comes from here: letting the call go on would run a file made in the meantime, unlogged.
  const Fd root = process.open_root();
  if (path && root && is_surely_absent(root, *path)) return answer(call.id, ENOENT);

  const auto argv = process.read_strings(arguments[1], most_argument_bytes);
  Json record = Json::object();
  record.set_byte_list("argv", argv.items)
      .set_bytes("path", path.value_or(""))
      .set_bytes("cwd", process.path_of(AT_FDCWD).value_or(""));
  if (!path || !argv.is_whole) record.set("incomplete", true);
  // If the thread has died, its id may be another's by now, and so may what was read.
  std::uint64_t id = call.id;
  if (::ioctl(listener_.number(), SECCOMP_IOCTL_NOTIF_ID_VALID, &id) != 0) return;
  context_.audit.record("exec", record.merge(context_.tag));
  answer(call.id);
}

// Only a directory that an overlay's lower layer has too can be stuck.
std::optional<std::string> Interceptor::stuck_directory(const std::string& path) const {
  auto exact = exact_directory(context_.jail.root(), path, O_NOFOLLOW);
  const Grant* grant = exact ? context_.plan.grant_at(*exact) : nullptr;
  if (grant == nullptr || grant->means != Grant::Means::overlay || grant->mode == MountMode::read_only ||
      grant->path == *exact)
    return std::nullopt;
  const std::string on_host = join_path(grant->source.path, relative_to(*exact, grant->path));
  const bool is_new =
      !open_resolved(FdView(AT_FDCWD), on_host.c_str(), O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS) && errno != EACCES;
  return is_new ? std::nullopt : exact;
}

void Interceptor::serve_rename(const seccomp_notif& call) {
  RemoteProcess process(static_cast<pid_t>(call.pid));
  const auto& arguments = call.data.args;
  const bool has_directories = call.data.nr == SYS_renameat || call.data.nr == SYS_renameat2;
  const auto path_at = [&](std::size_t side) {
    return has_directories ? absolute_path(process, static_cast<int>(arguments[2 * side]), arguments[2 * side + 1])
                           : absolute_path(process, AT_FDCWD, arguments[side]);
  };
  const bool is_exchange = call.data.nr == SYS_renameat2 && (arguments[4] & RENAME_EXCHANGE) != 0;
  Repair repair{.call = call.id};
  for (std::size_t side = 0; side < (is_exchange ? 2 : 1); ++side) {
    const auto path = path_at(side);
    if (auto stuck = path ? stuck_directory(*path) : std::nullopt) repair.directories.push_back(std::move(*stuck));
  }
  if (repair.directories.empty()) return answer(call.id);
  // A move to another mount fails whatever is rebuilt, and `mv` then copies.
  const auto destination =
      exact_directory(context_.jail.root(), std::string(parent_of(normalise_path(path_at(1).value_or("/")))), 0);
  if (destination && context_.plan.grant_at(*destination) != context_.plan.grant_at(repair.directories[0]))
    return answer(call.id);
  repairs_.push_back(std::move(repair));
  if (repairs_.size() == 1) start_next_repair();
}

void Interceptor::start_next_repair() {
  if (!repairs_.empty()) repair_job_ = context_.jail.repair(repairs_.front().directories, context_.cgroup);
}

void Interceptor::job_ended(JobId job) {
  if (repairs_.empty() || job != repair_job_) return;
  answer(repairs_.front().call);
  repairs_.pop_front();
  start_next_repair();
}

}  // namespace remand
