// The answer of `audit verify`, for a sandbox or a bundle.
#pragma once

#include "apply/ledger.hpp"

namespace remand {

// Returns the exit status.
int report_log_check(const Json& id, const LogCheck& check, bool as_json);

}  // namespace remand
