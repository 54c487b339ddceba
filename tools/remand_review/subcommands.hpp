// The subcommands that need libgit2 or libarchive.
#pragma once

#include <array>

#include "cli/dispatch.hpp"
#include "remand_review/options.hpp"

namespace remand {

CommandLine diff_line();
CommandLine review_line();
CommandLine apply_line();
CommandLine undo_line();
CommandLine export_line();
CommandLine import_line();
CommandLine verify_bundle_line();

inline constexpr std::array review_subcommands{
    Subcommand{"diff", diff_line},           Subcommand{"review", review_line}, Subcommand{"apply", apply_line},
    Subcommand{"undo", undo_line},           Subcommand{"export", export_line}, Subcommand{"import", import_line},
    Subcommand{"audit", verify_bundle_line},
};

}  // namespace remand
