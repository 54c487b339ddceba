// The options by which every subcommand finds its sandbox.
#pragma once

#include "cli/arguments.hpp"
#include "sandbox/store.hpp"

namespace remand {

inline constexpr Option owner_option{"--owner", "NAME", "Whose sandboxes these are (default: $REMAND_OWNER)"};
inline constexpr Option json_option{"--json", "", "Print one JSON value, errors included"};

// `options`, with --id, -C and --owner.
std::vector<Option> with_selection(std::vector<Option> options);

Store open_store();
std::string owner_from(const Arguments& arguments);
// The last operand, if any, is the id.
SandboxSelector selector_from(const Arguments& arguments);

}  // namespace remand
