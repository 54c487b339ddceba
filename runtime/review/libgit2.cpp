#include "review/libgit2.hpp"

#include <git2.h>

#include "base/error.hpp"

namespace remand {

void start_libgit2() {
  static const int started = git_libgit2_init();
  check_libgit2(started);
}

void check_libgit2(int result) {
  if (result >= 0) return;
  const git_error* error = git_error_last();
  fail(code::system, "libgit2: ", error != nullptr ? error->message : "unknown error");
}

}  // namespace remand
