// The build reads the two files of host/knowledge.hpp, and packs them. Parsing them took a tenth of each start.
#pragma once

#include "host/knowledge.hpp"

namespace remand {

// A `HostKnowledge`, and the lists of credentials by their names.
std::string_view packed_host_knowledge();
std::string_view packed_credential_lists();

void fields(auto& form, Leftovers& known) {
  form.field("hidden", known.hidden).field("masked", known.masked).field("only", known.only);
}

void fields(auto& form, KnownFolder& known) {
  form.field("usual", known.usual).field("written", known.is_written).field("stays", known.stays);
  form.field("aliases", known.aliases)
      .field("option", known.option)
      .field("files", known.files)
      .field("key", known.key);
  form.field("tell", known.tell).field("text", known.text).field("told_beside", known.told_beside);
}

void fields(auto& form, KnownManager& known) {
  form.field("root", known.root).field("parts", known.parts).field("settings", known.settings);
  form.field("linked", known.linked).group(known.leftovers);
}

void fields(auto& form, KnownCache& known) {
  form.field("name", known.name).field("path", known.path).group(known.leftovers);
  form.field("lists", known.lists).field("remedy", known.remedy);
}

void fields(auto& form, HostKnowledge& known) {
  form.field("system", known.system)
      .field("system_with_devices", known.system_with_devices)
      .field("system_settings", known.system_settings)
      .field("folders", known.folders)
      .field("managers", known.managers)
      .field("installations", known.installations)
      .field("interpreter_homes", known.interpreter_homes)
      .field("version_files", known.version_files)
      .field("prefix_parts", known.prefix_parts)
      .field("own_prefix_parts", known.own_prefix_parts)
      .field("toolchain_leftovers", known.toolchain_leftovers)
      .field("caches", known.caches)
      .field("environment", known.environment)
      .field("toolchain_environment", known.toolchain_environment)
      .field("prefix_environment", known.prefix_environment)
      .field("git_settings", known.git_settings)
      .field("git_settings_left_out", known.git_settings_left_out)
      .field("pem_bundles", known.pem_bundles)
      .field("java_stores", known.java_stores)
      .field("trust_environment", known.trust_environment)
      .field("credentials", known.credentials)
      .field("never_suggested", known.never_suggested)
      .field("web_only_programs", known.web_only_programs);
}

}  // namespace remand
