// The policies that a manifest, the ceiling or a command line names.
#pragma once

#include "manifest/fragment.hpp"
#include "manifest/manifest.hpp"
#include "policy/policy.hpp"

namespace remand {

// A path, a shipped name, or {"path", "sha256"}. The file is left for `read_content`.
PolicyFile read_policy_entry(const Field& entry, const PathBase& base);
// Throws for content that is not what the entry pins.
void read_content(PolicyFile& file);
// From a command line.
PolicyFile read_policy_file(const std::string& reference);

std::vector<Policy> parse_policies(const std::vector<PolicyFile>& files);
Json to_json(const std::vector<PolicyFile>& files);

}  // namespace remand
