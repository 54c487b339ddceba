// What happens to a sandbox after its stop: verdicts, applies and undos. Each continues the audit log.
#pragma once

#include <functional>

#include "sandbox/ending.hpp"

namespace remand {

// The caller holds the sandbox's lock. Adds a record to the log and lets `update` edit the ledger. Called
// again with the same token, after a crash at any point, it does what is left.
void record_event(const SandboxFolder& folder, const std::string& token, std::string_view type, Json fields,
                  const std::function<void(Json& ledger)>& update = {});

struct LogCheck {
  std::size_t records = 0;
  std::string head;
  bool has_ended = false;
  std::optional<std::string> fault;
};
// The chain, and that it ends where the sandbox's own records say.
LogCheck check_log(const SandboxFolder& folder);

}  // namespace remand
