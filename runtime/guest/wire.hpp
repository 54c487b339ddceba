// What the supervisor and a guest's init say to each other, beyond jail/protocol.hpp.
#pragma once

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/fd.hpp"
#include "guest/kernel.hpp"

namespace remand {

// The guest's init has the command channel as its standard input, and the questions as its standard output.
inline constexpr const char* guest_folder = "/dev/.remand";
inline constexpr std::uint32_t guest_protocol_version = 3;

// remand-guest's one argument, as a microVM's first process and as its relay on the host.
inline constexpr const char* machine_role = "microvm";
inline constexpr const char* relay_role = "microvm-relay";
// That relay has the two channels in the same places, and these: the machine's serial port, and where execs are told.
inline constexpr int relay_line = 3;
inline constexpr int relay_execs = 4;
inline constexpr const char* machine_root_tag = "root";
// Who the workload is to a microVM's kernel and its file server. Root could set that kernel's sysctls with no
// capability.
inline constexpr std::uint32_t machine_workload_id = 1000;

inline constexpr std::array inherited_limits{RLIMIT_NOFILE, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_FSIZE};

// The first packet among the questions. The second is the commands' system call filter.
struct GuestConfig {
  std::uint32_t version = guest_protocol_version;
  std::uint32_t user = 0;
  std::uint32_t group = 0;
  std::uint32_t umask = 0;
  std::uint64_t is_live = 0;
  // For each command.
  std::uint64_t most_threads = 0;
  std::array<rlimit, inherited_limits.size()> limits{};
};

// A question is a packet of numbers: this, then its arguments. Its answer starts with the same number.
enum class GuestQuestion : std::uint8_t {
  // Answer: the CPU time of all jobs that ever were, and the memory in use if the host cannot tell it. Then each
  // job's id, CPU time, threads, resident bytes and written bytes.
  census,
  // Takes a protocol's number and a local port. Answer: the jobs that have such a socket.
  owners,
  pause,
  resume,
  // Answered once the host has what was written through shared mappings. A pause does this too.
  flush,
};

using Numbers = std::vector<std::uint64_t>;

bool send_numbers(FdView socket, const Numbers& numbers);
// Empty when the other side is gone.
Numbers receive_numbers(FdView socket);

inline constexpr std::size_t largest_exec_packet = std::size_t{128} * 1024;
// Words that do not fit are left out, and the exec is then not whole.
std::string encode_exec(const GuestExec& exec);
// Nothing for a packet that is not one.
std::optional<GuestExec> decode_exec(std::string_view packet);

// The number by which the watchdog knows a job. It keeps 1 for a task's own command, which is the first.
constexpr std::uint64_t ancestor_of_job(std::uint64_t job, bool is_live) { return is_live ? job + 1 : job; }

// On a job's channel, after a launch with a terminal, and again whenever the size changes.
struct GuestScreen {
  termios settings{};
  winsize size{};
  std::array<bool, 3> is_terminal{};
};

}  // namespace remand
