// The subcommands that need libgit2 or libarchive.
#pragma once

#include "remand_review/options.hpp"

namespace remand {

CommandLine diff_line();
CommandLine review_line();
CommandLine apply_line();
CommandLine undo_line();
CommandLine export_line();
CommandLine import_line();
CommandLine verify_bundle_line();

}  // namespace remand
