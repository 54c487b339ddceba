#include "guest/wire.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace remand {

bool send_numbers(FdView socket, const Numbers& numbers) {
  return TEMP_FAILURE_RETRY(::send(socket.number(), numbers.data(), numbers.size() * sizeof numbers[0], MSG_NOSIGNAL)) >
         0;
}

Numbers receive_numbers(FdView socket) {
  std::array<std::uint64_t, 8192> buffer;
  const ssize_t got = TEMP_FAILURE_RETRY(::recv(socket.number(), buffer.data(), sizeof buffer, 0));
  return {buffer.begin(), buffer.begin() + (got > 0 ? got / static_cast<ssize_t>(sizeof buffer[0]) : 0)};
}

}  // namespace remand
