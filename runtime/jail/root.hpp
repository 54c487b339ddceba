// Carries out a plan's steps. Nothing here allocates or throws.
#pragma once

#include <span>

#include "jail/protocol.hpp"
#include "plan/plan.hpp"

namespace remand {

// A detached copy of the mounts at a path. Empty, with errno set, on failure.
Fd clone_tree(FdView directory, const char* path) noexcept;
// The same, through which nothing can be changed.
Fd clone_read_only(const char* path) noexcept;
// False, with errno set, on failure.
bool attach_mount(FdView mount, FdView place) noexcept;

// Fills the places in `sources` that the supervisor left empty.
void open_sources(const Plan& plan, std::span<Fd> sources, const Reporter& reporter) noexcept;
// Builds the root, enters it, and lets go of the host's.
void enter_new_root(const Plan& plan, std::span<Fd> sources, const char* tmpfs_size, const Reporter& reporter) noexcept;

}  // namespace remand
