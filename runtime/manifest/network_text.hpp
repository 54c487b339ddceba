// The network grants in words, for `explain`.
#pragma once

#include "manifest/network.hpp"

namespace remand {

Strings describe_network(const NetworkGrants& grants);
Strings describe_secrets(const NetworkGrants& grants);

}  // namespace remand
