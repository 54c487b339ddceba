// The host's resolver and the kernel's connect, without blocking. Each throws a Failure.
#pragma once

#include <vector>

#include "base/address.hpp"
#include "gateway/loop.hpp"

namespace remand {

Task<std::vector<Address>> look_up(std::string name);
// The socket decides the namespace. If it is empty, errno must say why.
Task<Fd> connect_socket(Fd socket, Endpoint endpoint, std::uint64_t patience_ms);

}  // namespace remand
