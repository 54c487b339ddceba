// The data files of manifests/ and policies/, compiled in so that one executable is a whole launcher.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/text.hpp"

namespace remand {

struct EmbeddedFile {
  std::string_view path;
  std::string_view content;
};

// Defined in a source file that the build writes.
std::span<const EmbeddedFile> embedded_files();

// The content of `folder/name.json`.
std::optional<std::string_view> embedded_json(std::string_view folder, std::string_view name);
Strings embedded_names(std::string_view folder);

}  // namespace remand
