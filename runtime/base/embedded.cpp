#include "base/embedded.hpp"

#include "base/path.hpp"

namespace remand {

std::optional<std::string_view> embedded_json(std::string_view folder, std::string_view name) {
  const std::string path = cat(folder, '/', name, ".json");
  for (const auto& file : embedded_files()) {
    if (file.path == path) return file.content;
  }
  return std::nullopt;
}

Strings embedded_names(std::string_view folder) {
  Strings names;
  for (const auto& file : embedded_files()) {
    const auto name = name_of(file.path);
    if (parent_of(file.path) == folder) names.emplace_back(name.substr(0, name.rfind('.')));
  }
  return names;
}

}  // namespace remand
