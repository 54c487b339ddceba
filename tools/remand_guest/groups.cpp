#include "remand_guest/groups.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "guest/wire.hpp"

namespace remand {
namespace {

Fd mount_hierarchy(const char* controller) {
  const bool is_mounted = ::mount("cgroup", guest_folder, "cgroup", 0, controller) == 0;
  Fd top(is_mounted ? ::open(guest_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1);
  // Its mode lets nobody make a group at first.
  if (!top || ::fchmod(top.number(), 0700) != 0 || ::umount2(guest_folder, MNT_DETACH) != 0)
    fail_errno("cannot mount the guest's ", controller, " cgroups");
  return top;
}

bool write_text(FdView folder, const std::string& path, const std::string& text) {
  const Fd file(::openat(folder.number(), path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && try_write_all(file, text);
}

std::uint64_t number_in(const std::string& text, std::size_t position = 0) {
  const auto fields = words(text);
  return position < fields.size() ? parse_number(fields[position]).value_or(0) : 0;
}

}  // namespace

std::string read_text(FdView folder, const std::string& path) {
  const Fd file(::openat(folder.number(), path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 16384> buffer;
  // Each call is dear here, and a short read of these files is their end.
  for (ssize_t got = buffer.size(); file && got == static_cast<ssize_t>(buffer.size());) {
    got = ::read(file.number(), buffer.data(), buffer.size());
    if (got > 0) text.append(buffer.data(), got);
  }
  return text;
}

FdView guest_proc() {
  static const Fd folder(::open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder;
}

// In the place where this program was shown.
Hierarchies::Hierarchies() {
  if (::umount2(guest_folder, MNT_DETACH) != 0) fail_errno("cannot unmount ", guest_folder);
  pids = mount_hierarchy("pids");
  cpu = mount_hierarchy("cpuacct");
  ::rmdir(guest_folder);
}

JobGroup::JobGroup(const Hierarchies& hierarchies, std::uint32_t job, std::uint64_t most_threads)
    : hierarchies_(hierarchies), name_(cat(job_group_prefix, job)), most_threads_(most_threads) {}

JobGroup::~JobGroup() {
  for (const Fd* top : {&hierarchies_.pids, &hierarchies_.cpu}) ::unlinkat(top->number(), name_.c_str(), AT_REMOVEDIR);
}

bool JobGroup::admit(pid_t process) const {
  for (const Fd* top : {&hierarchies_.pids, &hierarchies_.cpu}) {
    if (::mkdirat(top->number(), name_.c_str(), 0755) != 0 || !write_text(*top, name_ + "/cgroup.procs", cat(process)))
      return false;
  }
  return write_text(hierarchies_.pids, name_ + "/pids.max", cat(std::min<std::uint64_t>(most_threads_, 1U << 16)));
}

std::vector<pid_t> JobGroup::processes() const {
  const std::string text = read_text(hierarchies_.pids, name_ + "/cgroup.procs");
  std::vector<pid_t> found;
  for (const auto word : words(text)) {
    if (const auto pid = parse_number(word); pid > 1) found.push_back(static_cast<pid_t>(*pid));
  }
  return found;
}

std::uint64_t JobGroup::threads() const { return number_in(read_text(hierarchies_.pids, name_ + "/pids.current")); }

std::uint64_t JobGroup::cpu_us() const {
  return number_in(read_text(hierarchies_.cpu, name_ + "/cpuacct.usage")) / 1000;
}

std::uint64_t JobGroup::resident_bytes() const {
  std::uint64_t pages = 0;
  for (const pid_t pid : processes()) pages += number_in(read_text(guest_proc(), cat(pid, "/statm")), 1);
  return pages * ::sysconf(_SC_PAGESIZE);
}

std::uint64_t JobGroup::written_bytes() const {
  constexpr std::size_t wchar_position = 3;
  std::uint64_t bytes = 0;
  for (const pid_t pid : processes()) bytes += number_in(read_text(guest_proc(), cat(pid, "/io")), wchar_position);
  return bytes;
}

}  // namespace remand
