// remand's own failures. They never look like the workload's: each ends in exit status 125.
#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

#include "base/text.hpp"

namespace remand {

// The `error.code` values of the JSON result. Programs match on them, so they never change.
namespace code {
inline constexpr std::string_view usage = "usage";
inline constexpr std::string_view invalid_manifest = "invalid_manifest";
inline constexpr std::string_view untrusted_manifest = "untrusted_manifest";
inline constexpr std::string_view invalid_rules = "invalid_rules";
inline constexpr std::string_view invalid_bundle = "invalid_bundle";
inline constexpr std::string_view above_ceiling = "above_ceiling";
inline constexpr std::string_view unsupported = "unsupported";
inline constexpr std::string_view setup_failed = "setup_failed";
inline constexpr std::string_view not_found = "not_found";
inline constexpr std::string_view ambiguous = "ambiguous";
inline constexpr std::string_view wrong_owner = "wrong_owner";
inline constexpr std::string_view stopped = "stopped";
inline constexpr std::string_view tripped = "tripped";
inline constexpr std::string_view transport = "transport";
inline constexpr std::string_view manifest_changed = "manifest_changed";
inline constexpr std::string_view exists = "exists";
inline constexpr std::string_view no_such_process = "no_such_process";
inline constexpr std::string_view closed = "closed";
inline constexpr std::string_view busy = "busy";
inline constexpr std::string_view damaged = "damaged";
inline constexpr std::string_view system = "system";
}  // namespace code

class Error : public std::runtime_error {
 public:
  Error(std::string_view code, const std::string& message) : std::runtime_error(message), code_(code) {}
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

template <class... Parts>
[[noreturn]] void fail(std::string_view error_code, const Parts&... parts) {
  throw Error(error_code, cat(parts...));
}

// Ends the message with what errno says.
template <class... Parts>
[[noreturn]] void fail_errno(const Parts&... parts) {
  const int error = errno;
  fail(code::system, parts..., ": ", std::strerror(error));
}

}  // namespace remand
