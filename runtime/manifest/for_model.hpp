// The sandbox, described for a model's system prompt.
#pragma once

#include "manifest/manifest.hpp"

namespace remand {

// It depends on the manifest alone and names no path of the host's, so a prompt cache keeps it across
// sandboxes, checkouts and users. `home` is only there to be left out.
std::string describe_for_model(const Manifest& manifest, const std::string& home);

}  // namespace remand
