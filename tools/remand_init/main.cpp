#include <exception>

#include "base/fd.hpp"
#include "jail/fresh_init.hpp"

int main() try {
  remand::serve_as_fresh_init();
  remand::try_write_all(remand::standard_error,
                        "remand-init: this is a part of remand, which starts it in a sandbox\n");
  return 125;
} catch (const std::exception&) {
  return 125;
}
