// Layers that nothing needs any more. They leave their sandbox at once, and are removed when nobody waits for that.
#pragma once

#include "store/store.hpp"

namespace remand {

// False when they stay where they are.
bool move_layers_to_trash(const SandboxFolder& folder);
// Passes over what another process is removing. What cannot be removed is left for the next call.
void empty_trash(const Store& store) noexcept;

}  // namespace remand
