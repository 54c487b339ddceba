// What `remand-sh --help` prints. The manual page is made from it.
#pragma once

#include <string_view>

namespace remand {

inline constexpr std::string_view shell_help = R"(Run a shell command in a live sandbox of remand's.

Usage: remand-sh [SHELL OPTIONS] -c STRING [NAME [ARG...]]    as sh -c
       remand-sh STRING                                       as a shell prefix
       remand-sh PROGRAM ARG...                               as a command prefix

Variables:
  REMAND_MANIFEST   The manifest (default: none)
  REMAND_WORKSPACE  The workspace, unless the manifest names one (default: the first command's directory)
  REMAND_KEY        The sandbox's key (default: "sh:" and the workspace's path)
  REMAND_OWNER      Whose sandbox it is
  REMAND_APPLY      1: apply the changes after each command; 0 (default): hold them for review
  REMAND_SHELL      The shell inside (default: /bin/sh, and bash for a shell prefix)

Example:
  REMAND_APPLY=1 remand-sh -c 'make test'
)";

}  // namespace remand
