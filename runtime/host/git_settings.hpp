// The caller's global git settings, less everything that runs a program or logs in.
#pragma once

#include <optional>

#include "git/config.hpp"
#include "plan/facts.hpp"

namespace remand {

// The caller's own, with what they include.
git::Config global_git_settings(const std::string& home, const std::optional<std::string>& git_directory);
// Adds ~/.gitconfig and the global ignore and attributes files to the private home.
void survey_git_settings(const std::optional<std::string>& git_directory, HostFacts& facts);

}  // namespace remand
