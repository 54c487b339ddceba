// The workload of the end-to-end tests. `probe VERB ARG...` tries one thing, and prints "ok" or the
// name of the errno.
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "verbs.hpp"

int main(int argc, char** argv) {
  Verbs verbs = attempts();
  for (Verbs more : {hogs(), confinement(), tracing()}) verbs.merge(more);
  const auto verb = argc > 1 ? verbs.find(argv[1]) : verbs.end();
  if (verb == verbs.end()) {
    std::fputs("probe: unknown verb\n", stderr);
    return 2;
  }
  const bool worked = verb->second({argv + 2, argv + argc});
  std::puts(worked ? "ok" : ::strerrorname_np(errno));
  return 0;
}
