// The answer of `audit verify`, for a sandbox or a bundle.
#pragma once

#include "apply/ledger.hpp"
#include "cli/arguments.hpp"

namespace remand {

inline constexpr Option public_key_option{"--public-key", "FILE",
                                          "verify: accept this signer (default: the state directory's keys)", true};
inline constexpr Option head_option{"--head", "SHA256", "verify: the log must hold this head, noted earlier"};

// Goes on to check the signers, and that the log is about this manifest and these changes. Each returns
// the exit status.
int report_log_check(const Store& store, const SandboxFolder& folder, const std::string& id, LogCheck check,
                     const Arguments& arguments);
int report_unreadable_log(const std::string& fault, const Arguments& arguments);

}  // namespace remand
