#include "remand/running.hpp"

#include <fcntl.h>

#include "base/error.hpp"
#include "cli/helper.hpp"
#include "cli/output.hpp"
#include "manifest/trust.hpp"

namespace remand {

Strings command_from(const Arguments& arguments, const Strings& operands) {
  const auto script = arguments.value("-c");
  if (script.has_value() == !operands.empty()) fail(code::usage, "give one command: `-- CMD ARG...` or `-c 'STRING'`");
  return script ? Strings{"/bin/sh", "-c", *script} : operands;
}

void adopt_recorded_files(Manifest& manifest, const Json& record, const std::string& state_directory,
                          const Strings& pinned_digests) {
  Strings vouched;
  for (const Json& file : record["manifest_files"].items()) vouched.push_back(file["sha256"].text());
  manifest.workspace.is_named_by_file = true;
  require_trust(manifest, state_directory, "/", pinned_digests, vouched);
  for (const Json& file : record["manifest_files"].items())
    manifest.files.push_back({file.bytes("path"), file.bytes("path"), file["sha256"].text()});
}

Fd open_callers_file(const std::string& path, int flags) {
  // A socket, which is what Node gives a child for a pipe, cannot be opened again through /proc.
  const auto inherited = path.starts_with("/dev/fd/") ? parse_number(path.substr(8)) : std::nullopt;
  return Fd(inherited ? ::fcntl(static_cast<int>(*inherited), F_DUPFD_CLOEXEC, 3)
                      : ::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666));
}

ResultOutlet::ResultOutlet(const Arguments& arguments) : prints_(arguments.has("--json")) {
  // Opened now: later the workload could have put a symlink there, through a write-through mount.
  if (const auto path = arguments.value("--result")) {
    file_ = open_callers_file(*path, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file_) fail_errno("cannot write the result to ", printable(*path));
  }
}

void ResultOutlet::deliver(const Json& result) const {
  const std::string text = result.dump() += '\n';
  if (file_) write_all(file_, text, "the result file");
  if (prints_) print(text);
}

Json apply_through_helper(const std::string& id, const std::string& owner, const std::optional<std::string>& digest,
                          bool is_quiet) {
  Strings words{"apply", "--json", "--id", id, "--owner", owner};
  if (digest) words.insert(words.end(), {"--expect", *digest});
  if (is_quiet) words.emplace_back("--quiet");
  const std::string answer = ask_helper(words);
  if (answer.empty()) fail(code::system, "the apply ended early; the next command finishes it or rolls it back");
  return Json::parse(answer, "the apply's report", code::system);
}

}  // namespace remand
