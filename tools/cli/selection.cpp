#include "cli/selection.hpp"

#include "base/error.hpp"
#include "host/caller.hpp"

namespace remand {

std::vector<Option> with_selection(std::vector<Option> options) {
  options.insert(options.end(), {{"--id", "ID", "The sandbox's id, or a unique prefix of it"},
                                 {"-C", "DIR", "Take the newest sandbox of this workspace"},
                                 owner_option});
  return options;
}

Store open_store() { return Store(find_state_directory(find_caller())); }

std::string owner_from(const Arguments& arguments) {
  return arguments.value("--owner").value_or(environment_value("REMAND_OWNER").value_or(""));
}

SandboxSelector selector_from(const Arguments& arguments) {
  if (arguments.has("--id") && !arguments.operands.empty()) fail(code::usage, "give the id once, with --id or without");
  const std::string directory = arguments.value("-C").value_or(".");
  SandboxSelector selector{.id = arguments.operands.empty() ? arguments.value("--id") : arguments.operands.back(),
                           .owner = owner_from(arguments)};
  if (selector.id) return selector;
  const auto exact = real_path(directory);
  if (!exact) fail_errno("cannot use ", printable(directory));
  selector.directory = *exact;
  return selector;
}

}  // namespace remand
