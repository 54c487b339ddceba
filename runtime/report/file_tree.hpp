// The page's tree of changed files.
#pragma once

#include "report/markup.hpp"

namespace remand {

struct TreeLeaf {
  std::string path;
  // The id of its section on the page.
  std::string anchor;
  // The names of two classes: how it changed, and whether it is held or flagged.
  std::string_view kind;
  std::string_view risk;
};

void write_file_tree(Markup& page, std::vector<TreeLeaf> leaves);

}  // namespace remand
