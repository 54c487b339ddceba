#include "remand_review/options.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"

namespace remand {

bool wants_colour(const Arguments& arguments, FdView stream) {
  const std::string when = arguments.value("--color").value_or("auto");
  if (!contains({"auto", "always", "never"}, when)) fail(code::usage, "--color takes auto, always or never");
  if (when != "auto") return when == "always";
  return ::isatty(stream.number()) != 0 && !environment_value("NO_COLOR") && environment_value("TERM") != "dumb";
}

bool is_expected(const Arguments& arguments, std::string_view digest) {
  const auto expected = arguments.value("--expect");
  // All of it: a workload could search for other changes whose digest starts the same way.
  return !expected || lowercase(trim(*expected)) == digest || lowercase(trim(*expected)) == cat("sha256:", digest);
}

}  // namespace remand
