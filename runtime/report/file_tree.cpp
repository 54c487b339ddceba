#include "report/file_tree.hpp"

#include <algorithm>
#include <span>

#include "base/path.hpp"

namespace remand {
namespace {

// Below this, the rest of a path is one name. Browsers stop nesting long before a workload does.
constexpr int deepest_level = 12;

// The leaves all lie in one folder, whose path takes `start` bytes with its slash.
void write_level(Markup& page, std::span<const TreeLeaf> leaves, std::size_t start, int level) {
  page.write("<ul>");
  while (!leaves.empty()) {
    const TreeLeaf& first = leaves[0];
    const std::string_view path = first.path;
    auto end = level < deepest_level ? path.find('/', start + 1) : std::string_view::npos;
    if (end == std::string_view::npos) {
      page.write("<li><a href=\"#", first.anchor, "\" class=\"", first.kind, " ", first.risk, "\">",
                 printable(path.substr(start)), "</a></li>");
      leaves = leaves.subspan(1);
      continue;
    }
    const auto is_inside = [&](const TreeLeaf& leaf) { return leaf.path.starts_with(path.substr(0, end + 1)); };
    const auto inside = leaves.first(std::find_if_not(leaves.begin(), leaves.end(), is_inside) - leaves.begin());
    // Folders that hold nothing but the next one share a line.
    for (auto next = end; (next = path.find('/', next + 1)) != std::string_view::npos; end = next) {
      if (!inside.back().path.starts_with(path.substr(0, next + 1))) break;
    }
    page.write("<li><details open><summary>", printable(path.substr(start, end + 1 - start)), "</summary>");
    write_level(page, inside, end + 1, level + 1);
    page.write("</details></li>");
    leaves = leaves.subspan(inside.size());
  }
  page.write("</ul>\n");
}

}  // namespace

void write_file_tree(Markup& page, std::vector<TreeLeaf> leaves) {
  std::stable_sort(leaves.begin(), leaves.end(),
                   [](const TreeLeaf& a, const TreeLeaf& b) { return in_tree_order(a.path, b.path); });
  write_level(page, leaves, 0, 0);
}

}  // namespace remand
