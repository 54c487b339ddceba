// The one way from a layer to changes, for a task's end, a checkpoint and a move alike. It keeps the base that it first
// saw for each path, and reads again only what has been written.
#pragma once

#include <functional>

#include "plan/plan.hpp"
#include "trees/dirty_paths.hpp"

namespace remand {

// A layer that the engine tracks, and the ways to it.
struct Site {
  const Layer* layer = nullptr;
  // What the layer itself holds: an overlay's upper folder, or the tree.
  Dir top;
  // What the workload sees. Empty when the sandbox is not running.
  Dir view;

  bool is_overlay() const { return layer->kind == Layer::Kind::overlay; }
  // Empty for a private directory, and when the host's has gone. Another of its name holds no base of this layer's.
  Dir open_host() const;
};
Site open_site(const Layer& layer, const Dir& sandbox, std::size_t index);

struct ScanRequest {
  const Site& site;
  const DirtyPaths& where;
  // The first only stores the host's version of each path that is new in the layer, and may run beside the workload.
  // For the second nothing may be writing.
  enum class Depth : std::uint8_t { bases, contents } depth = Depth::contents;
  // Absent when no process has a file of the layer mapped for writing.
  std::function<bool(const std::string& path)> may_be_mapped;
  // Whether the host has changed the path in a way that the sandbox was not yet shown. Where this does not know, the
  // host's times decide.
  std::function<std::optional<bool>(const std::string& path, bool is_directory)> is_unfollowed;
  // Called before a folder of the layer is listed whole.
  std::function<void(const Dir&, const std::string& path)> before_listing;
};

// Needs the owner's capabilities. Adds what has changed to `step`, if there is one.
void scan_layer(const ScanRequest& request, Tree& tree, Tree* step, PackWriter& pack);

// Stores the layer's untouched copy of a file that the host has changed, so that an edit inside has a base.
void store_copy(const Site& site, const std::string& path, Tree& tree, PackWriter& pack);

}  // namespace remand
