// A cloned repository must not grant itself anything, so a manifest file that the workload or the
// repository could have written counts only once the caller has vouched for its content.
#pragma once

#include "manifest/manifest.hpp"

namespace remand {

// Trust is for this content at this place: relative paths mean something else elsewhere.
void record_trust(const std::string& state_directory, const ManifestFile& file);

// Whether any content at all was trusted there.
bool was_ever_trusted(const std::string& state_directory, const std::string& real_path);
// Whether what this plain file holds was trusted at any place, as it is after a project has been moved or cloned.
bool has_trusted_content(const std::string& state_directory, const std::string& path);

// Throws for a file within reach of the workspace that is neither trusted nor pinned, and for a
// pin that the manifest does not match.
void require_trust(const Manifest& manifest, const std::string& state_directory, const std::string& current_directory,
                   const Strings& pinned_digests, const Strings& vouched_digests = {});

// The real paths of the workspace and the mounts that have this mode.
Strings trees_with_mode(const Manifest& manifest, MountMode mode);

}  // namespace remand
