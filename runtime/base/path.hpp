// Paths as text. Nothing here asks the filesystem.
#pragma once

#include <string>
#include <string_view>

namespace remand {

// Either side may be empty.
std::string join_path(std::string_view directory, std::string_view name);
// "/" for "/a", and "" for "a".
std::string_view parent_of(std::string_view path);
std::string_view name_of(std::string_view path);
// Folds "//", "." and ".." out of an absolute path.
std::string normalise_path(std::string_view absolute);
// True also when the two are equal. The empty relative path holds every other.
bool is_within(std::string_view path, std::string_view tree);
bool is_below(std::string_view path, std::string_view tree);
// The part of `path` below `tree`, which must hold it.
std::string_view relative_to(std::string_view path, std::string_view tree);
// A relative path that cannot leave its directory: no NUL, and no empty, "." or ".." part.
bool is_plain_relative(std::string_view path);
// Orders paths so that a directory is followed at once by all that it holds.
bool in_tree_order(std::string_view first, std::string_view second);

// `*`, `?` and `[a-z]` match within one name; a `**` part matches any number of names.
bool glob_matches(std::string_view pattern, std::string_view path);
// True when the pattern matches the path or a directory that holds it.
bool glob_covers(std::string_view pattern, std::string_view path);
bool has_wildcard(std::string_view pattern);

}  // namespace remand
