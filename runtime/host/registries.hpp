// The registries that the caller's own package managers are set to use. Nothing within the workspace is
// read or run: a repository must not choose the hosts that it may reach.
#pragma once

#include <map>

#include "base/address.hpp"
#include "base/text.hpp"

namespace remand {

struct Registry {
  std::string host;
  Port port = 0;
  // The setting that named it.
  std::string origin;
  // Its address carried a login, which is left out of everything here.
  bool had_login = false;
};

struct RegistrySettings {
  std::vector<Registry> registries;
  // The caller's own settings files are not in the sandbox, so these take their place.
  std::map<std::string, std::string> variables;
  Strings files;
};

// `toolchain` is a preset's name.
RegistrySettings find_registries(std::string_view toolchain, const std::string& home, const std::string& workspace);

}  // namespace remand
