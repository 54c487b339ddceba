#include "jail/landlock.hpp"

#include <linux/landlock.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/dir.hpp"
#include "plan/grants.hpp"

namespace remand {
namespace {

// These are newer than the oldest kernel headers that remand builds with.
constexpr std::uint64_t refer = 1U << 13;
constexpr std::uint64_t truncate_file = 1U << 14;
constexpr std::uint64_t device_ioctl = 1U << 15;
constexpr std::uint64_t reach_host_socket = 1U << 16;
constexpr std::uint64_t abstract_sockets_and_signals = 0b11;
struct Ruleset {
  std::uint64_t files;
  std::uint64_t network;
  std::uint64_t scopes;
};

constexpr std::uint64_t first_version_rights = refer - 1;
constexpr std::uint64_t reading =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr std::uint64_t rights_of_a_file = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                           LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_file | device_ioctl |
                                           reach_host_socket;

std::uint64_t rights_known_to(int abi) {
  return first_version_rights | (abi >= 2 ? refer : 0) | (abi >= 3 ? truncate_file : 0) |
         (abi >= 5 ? device_ioctl : 0) | (abi >= landlock_abi_with_sockets ? reach_host_socket : 0);
}

std::uint64_t rights_for(AccessRule::Access access) {
  switch (access) {
    case AccessRule::Access::read:
      return reading;
    // A socket that the sandbox made itself needs no right.
    case AccessRule::Access::write:
      return first_version_rights | refer | truncate_file;
    case AccessRule::Access::devices:
      return LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_file | device_ioctl;
    case AccessRule::Access::socket:
      return LANDLOCK_ACCESS_FS_READ_FILE | reach_host_socket;
  }
  return 0;
}

bool add_rule(FdView ruleset, const AccessRule& rule, std::uint64_t handled) {
  const Fd place = open_resolved(FdView(AT_FDCWD), rule.path.c_str(), O_PATH, RESOLVE_NO_SYMLINKS);
  Status status{};
  if (!place || ::fstat(place.number(), &status) != 0) return false;
  const std::uint64_t rights = rights_for(rule.access) & handled & (S_ISDIR(status.st_mode) ? ~0ULL : rights_of_a_file);
  const landlock_path_beneath_attr beneath{rights, place.number()};
  return ::syscall(SYS_landlock_add_rule, ruleset.number(), LANDLOCK_RULE_PATH_BENEATH, &beneath, 0) == 0;
}

}  // namespace

bool restrict_with_landlock(std::span<const AccessRule> rules, int abi) noexcept {
  // An older kernel accepts the longer structure as long as the fields that it lacks are zero.
  const Ruleset handled{rules.empty() ? 0 : rights_known_to(abi), 0, abi >= 6 ? abstract_sockets_and_signals : 0};
  if (abi == 0 || (handled.files == 0 && handled.scopes == 0)) return true;
  const Fd ruleset(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
  const auto add = [&](const AccessRule& rule) { return add_rule(ruleset, rule, handled.files); };
  return ruleset && std::all_of(rules.begin(), rules.end(), add) &&
         ::syscall(SYS_landlock_restrict_self, ruleset.number(), 0) == 0;
}

}  // namespace remand
