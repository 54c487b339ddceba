// The helper that carries a sandbox's traffic. remand starts it, with a socket for its standard input.
#include <sys/stat.h>

#include "base/dir.hpp"
#include "gateway/gateway.hpp"

int main() {
  using namespace remand;
  Status input{};
  if (::fstat(standard_input.number(), &input) != 0 || !S_ISSOCK(input.st_mode)) {
    try_write_all(standard_error, "remand-gateway is started by remand, and is of no use by itself\n");
    return 2;
  }
  run_gateway(standard_input);
}
