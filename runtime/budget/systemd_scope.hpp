// Asking systemd for a cgroup of one's own: the user's manager, or the system's for root.
#pragma once

#include <string>

namespace remand {

bool is_systemd_running();
bool has_systemd_manager();

// Has a transient scope with delegation made around this process. systemd removes the scope, with
// all below it, once it is empty.
void request_delegated_scope(const std::string& unit);

}  // namespace remand
