#include "review/text_content.hpp"

namespace remand {

std::optional<std::string> load_text(const ChangeSet& set, const FileState& state) {
  if (!state.has_content()) return "";
  if (state.content.size > largest_text || state.content.holes != 0) return std::nullopt;
  std::string text = set.contents.load(state.content);
  if (text.find('\0') != std::string::npos) return std::nullopt;
  return text;
}

}  // namespace remand
