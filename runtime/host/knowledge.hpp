// The lists in policies/host.json.
#pragma once

#include "base/json.hpp"

namespace remand {

const Json& host_knowledge();
// Puts `home` in the place of a leading "~/".
std::string expand_home(std::string_view path, std::string_view home);

}  // namespace remand
