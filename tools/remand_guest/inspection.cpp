#include "remand_guest/inspection.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <optional>

#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

// The parent of a process that is neither stopped nor dead.
std::optional<pid_t> parent_if_running(pid_t pid) {
  // The process chooses its name, which ends at the last parenthesis.
  const std::string line = read_text(guest_proc(), cat(pid, "/stat"));
  const auto fields = words(std::string_view(line).substr(line.rfind(')') + 1));
  if (fields.size() < 2 || contains("TtZX", fields[0])) return std::nullopt;
  return static_cast<pid_t>(parse_number(fields[1]).value_or(0));
}

// The sum of those lines in a file of /proc.
std::uint64_t sum_of(const char* file, const Strings& names) {
  const std::string text = read_text(guest_proc(), file);
  std::uint64_t sum = 0;
  for (const std::string& name : names) {
    if (const std::size_t at = text.find(name); at != std::string::npos)
      sum += parse_number(words(std::string_view(text).substr(at + name.size(), 32)).at(0)).value_or(0);
  }
  return sum;
}

}  // namespace

std::uint64_t MemoryMeter::held_bytes() {
  return kibibyte * sum_of("meminfo", {"\nAnonPages:", "\nShmem:", "\nSUnreclaim:", "\nKernelStack:", "\nPageTables:"});
}

void MemoryMeter::forget_kills() { kills_ = sum_of("vmstat", {"\noom_kill "}); }

std::uint64_t MemoryMeter::read() {
  const std::uint64_t earlier = kills_;
  forget_kills();
  return kills_ != earlier ? kibibyte * sum_of("meminfo", {"MemTotal:"}) : left_of(held_bytes(), at_start_);
}

std::set<std::string> sockets_at_port(std::string_view protocol, std::uint64_t port) {
  std::set<std::string> links;
  for (const char* version : {"", "6"}) {
    const std::string table = read_text(guest_proc(), cat("net/", protocol, version));
    for (const auto line : split(table, '\n')) {
      const auto fields = words(line);
      if (fields.size() > 9 && parse_number(split(fields[1], ':').back(), 16) == port)
        links.insert(cat("socket:[", fields[9], ']'));
    }
  }
  return links;
}

bool holds_any(const JobGroup& group, const std::set<std::string>& sockets) {
  constexpr std::size_t most_descriptors = 2000;
  for (const pid_t pid : sockets.empty() ? std::vector<pid_t>() : group.processes()) {
    try {
      const Dir links(Fd(::openat(guest_proc().number(), cat(pid, "/fd").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
      for (const auto& link : links.list(most_descriptors)) {
        std::array<char, 64> target;
        const ssize_t size = ::readlinkat(links.number(), link.name.c_str(), target.data(), target.size());
        if (size > 0 && sockets.contains(std::string(target.data(), size))) return true;
      }
    } catch (const Error&) {
      // The process has ended meanwhile.
      continue;
    }
  }
  return false;
}

// gVisor sends its closes a hundred at a time. With no cache of names, each name on a path that it looks up adds one.
void close_unused_files() {
  constexpr int batch = 100;
  constexpr int names_on_path = 2;
  for (int closes = 0; closes < batch; closes += names_on_path) static_cast<void>(::access("/etc/hosts", F_OK));
}

// FUSE writes a file's pages out, and waits for them, whenever a descriptor of it is closed. `sync` would have the host
// sync its own disks.
void flush_mappings(const std::vector<pid_t>& processes) {
  for (const pid_t pid : processes) {
    const Fd maps(::openat(guest_proc().number(), cat(pid, "/maps").c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    std::array<char, 4096> buffer;
    for (ssize_t got = 0; (got = ::read(maps.number(), buffer.data(), buffer.size())) > 0;)
      text.append(buffer.data(), got);
    for (const auto line : split(text, '\n')) {
      // "START-END rw-s OFFSET DEVICE INODE NAME", where the numbers may have leading zeros.
      // A file whose name is "(deleted)" may have another.
      if (!contains(line, " rw-s ")) continue;
      const auto fields = words(line);
      const auto range = split(fields.at(0), '-');
      if (fields.size() < 6 || range.size() != 2) continue;
      const auto bare = [](std::string_view number) {
        return number.substr(std::min(number.find_first_not_of('0'), number.size() - 1));
      };
      const std::string link = cat(pid, "/map_files/", bare(range[0]), '-', bare(range[1]));
      const Fd file(::openat(guest_proc().number(), link.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    }
  }
}

std::vector<pid_t> stop_in_order(const std::function<std::vector<pid_t>()>& list_processes) {
  constexpr int most_generations = 64;
  constexpr unsigned most_looks = 30;
  std::vector<pid_t> stopped;
  for (int generation = 0; generation < most_generations; ++generation) {
    const std::set<pid_t> signalled(stopped.begin(), stopped.end());
    std::map<pid_t, pid_t> running;
    for (const pid_t pid : list_processes()) {
      if (const auto parent = signalled.contains(pid) ? std::nullopt : parent_if_running(pid)) running[pid] = *parent;
    }
    if (running.empty()) break;
    std::size_t at = stopped.size();
    for (const auto& [pid, parent] : running) {
      if (!running.contains(parent) && ::kill(pid, SIGSTOP) == 0) stopped.push_back(pid);
    }
    // A stop takes effect when a thread leaves the kernel. A parent in vfork does so only after its child.
    for (unsigned look = 1; at < stopped.size() && look <= most_looks;) {
      if (parent_if_running(stopped[at])) {
        ::usleep(100 * look++);
      } else {
        ++at;
      }
    }
  }
  return stopped;
}

}  // namespace remand
