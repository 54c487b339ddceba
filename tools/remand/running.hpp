// What `run` and `exec` share.
#pragma once

#include "base/fd.hpp"
#include "base/json.hpp"
#include "cli/arguments.hpp"
#include "manifest/manifest.hpp"

namespace remand {

// From -c, or from the operands.
Strings command_from(const Arguments& arguments, const Strings& operands);

// For a manifest that comes from a sandbox's record. Asks for trust in the files that have changed since, and adds
// those that it was read from, so that changes to them are held as they were.
void adopt_recorded_files(Manifest& manifest, const Json& record, const std::string& state_directory,
                          const Strings& pinned_digests = {});

// Empty, with errno set, on failure.
Fd open_callers_file(const std::string& path, int flags);

// Where --json and --result want the result.
class ResultOutlet {
 public:
  explicit ResultOutlet(const Arguments& arguments);

  bool is_wanted() const { return prints_ || file_; }
  void deliver(const Json& result) const;

 private:
  bool prints_;
  Fd file_;
};

// Returns the report of `apply --json`. Without a digest, it takes whatever the change set is.
Json apply_through_helper(const std::string& id, const std::string& owner, const std::optional<std::string>& digest,
                          bool is_quiet);

}  // namespace remand
