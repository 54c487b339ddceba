// The caller's own toolchains and package caches, without the logins that lie beside them.
#pragma once

#include "plan/facts.hpp"

namespace remand {

// Both need `facts.home` and the workspace.
void survey_toolchains(std::string_view search_path, HostFacts& facts);
void survey_caches(HostFacts& facts);

}  // namespace remand
