// What a grant shows in place of the host's own entries.
#pragma once

#include "plan/plan.hpp"

namespace remand {

// Adds the hidden paths, replaced files and missing mount points within `grant`, by their paths
// below `layer_source`.
void add_to_mask(const HostFacts& facts, const Plan& plan, const Grant& grant, const std::string& layer_source,
                 Mask& mask);

}  // namespace remand
