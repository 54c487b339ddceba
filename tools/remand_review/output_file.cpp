#include "remand_review/output_file.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/digest.hpp"
#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {

void write_output(const std::string& path, const std::function<void(FdView)>& write) {
  if (path == "-" || path == "/dev/stdout") return write(standard_output);
  Status status{};
  const bool is_stream = ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  const std::string draft = is_stream ? path : join_path(parent_of(path), ".remand-" + random_hex(4));
  const Fd file(::open(draft.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | (is_stream ? 0 : O_CREAT | O_EXCL), 0666));
  if (!file) fail_errno("cannot write ", printable(path));
  if (is_stream) return write(file);
  try {
    write(file);
    if (::rename(draft.c_str(), path.c_str()) != 0) fail_errno("cannot write ", printable(path));
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

}  // namespace remand
