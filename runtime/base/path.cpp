#include "base/path.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"

namespace remand {
namespace {

bool name_matches(std::string_view pattern, std::string_view name) {
  if (pattern == name) return true;
  if (!has_wildcard(pattern)) return false;
  // Most names differ at an end, which is told without the copies that fnmatch needs.
  const auto is_plain = [](char letter) { return std::string_view("*?[]\\").find(letter) == std::string_view::npos; };
  if ((is_plain(pattern.front()) && !name.starts_with(pattern.front())) ||
      (is_plain(pattern.back()) && !name.ends_with(pattern.back())))
    return false;
  return ::fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

}  // namespace

std::string join_path(std::string_view directory, std::string_view name) {
  std::string path;
  path.reserve(directory.size() + 1 + name.size());
  path += directory;
  if (!directory.empty() && !name.empty() && !directory.ends_with('/')) path += '/';
  path += name;
  return path;
}

std::string_view parent_of(std::string_view path) {
  const auto slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  return path.substr(0, std::max<std::size_t>(slash, 1));
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string normalise_path(std::string_view absolute) {
  std::string out = "/";
  out.reserve(absolute.size() + 1);
  for (const auto part : split(absolute, '/')) {
    if (part == "..") {
      out.resize(parent_of(out).size());
    } else if (!part.empty() && part != ".") {
      append(out, out.size() > 1 ? "/" : "", part);
    }
  }
  return out;
}

bool is_within(std::string_view path, std::string_view tree) {
  // The byte after the tree's name first, since that tells most paths apart at once.
  return path.size() >= tree.size() &&
         (path.size() == tree.size() || path[tree.size()] == '/' || tree.empty() || tree == "/") &&
         path.starts_with(tree);
}

bool is_below(std::string_view path, std::string_view tree) {
  return path.size() > tree.size() && is_within(path, tree);
}

std::string_view relative_to(std::string_view path, std::string_view tree) {
  path.remove_prefix(tree.size());
  return path.starts_with('/') ? path.substr(1) : path;
}

bool is_plain_relative(std::string_view path) {
  const auto parts = split(path, '/');
  return path.find('\0') == std::string_view::npos && std::none_of(parts.begin(), parts.end(), [](auto part) {
           return part.empty() || part == "." || part == "..";
         });
}

bool in_tree_order(std::string_view first, std::string_view second) {
  const auto rank = [](char byte) { return byte == '/' ? 0 : static_cast<unsigned char>(byte); };
  const auto [a, b] = std::mismatch(first.begin(), first.end(), second.begin(), second.end());
  return b != second.end() && (a == first.end() || rank(*a) < rank(*b));
}

bool glob_matches(std::string_view pattern, std::string_view path) {
  if (!contains(pattern, "/") && !contains(path, "/")) return name_matches(pattern, path);
  const auto wanted = split(pattern, '/');
  const auto names = split(path, '/');
  // Only the latest `**` is ever revisited, which keeps a hostile path from costing exponential time.
  std::size_t at = 0;
  std::size_t resume_at = 0;
  std::size_t resume_name = 0;
  for (std::size_t name = 0; name < names.size();) {
    if (at < wanted.size() && wanted[at] == "**") {
      resume_at = ++at;
      resume_name = name;
    } else if (at < wanted.size() && name_matches(wanted[at], names[name])) {
      ++at;
      ++name;
    } else if (resume_at != 0) {
      at = resume_at;
      name = ++resume_name;
    } else {
      return false;
    }
  }
  while (at < wanted.size() && wanted[at] == "**") ++at;
  return at == wanted.size();
}

bool glob_covers(std::string_view pattern, std::string_view path) {
  return is_within(path, pattern) || (has_wildcard(pattern) && glob_matches(cat(pattern, "/**"), path));
}

bool has_wildcard(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

}  // namespace remand
