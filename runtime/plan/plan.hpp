// A finished plan: every decision is made and every string built, so the jail only calls the kernel.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "plan/facts.hpp"

namespace remand {

inline constexpr const char* sandbox_host_name = "remand";

// By path within the layer. A map's order puts each directory before what it holds.
using Mask = std::map<std::string, MaskEntry>;

// A writable stand-in for a host directory or file. Its files live in the state directory, in
// layers/<index>/: "upper" and "work" for an overlay, "tree" for a copy. A live sandbox's
// home and temporary folders are layers too, of its own, with nothing of the host's below.
struct Layer {
  enum class Kind : std::uint8_t { overlay, copy, own };

  Kind kind = Kind::overlay;
  // A directory. For a single file, its parent.
  std::string source;
  // The name of that single file.
  std::string only;
  // Its changes are sealed. Otherwise they are thrown away.
  bool reviewed = false;
  Mask mask;
  // Where it is mounted. Empty for the host's caches, which are in no checkpoint.
  std::string inside;
  // By path within the layer, for what the host makes or changes after `mask` was made.
  MaskFinder mask_for;
  // Of the folder that the sandbox was given. A mount stays with that, whatever takes its name. Zero if not known.
  ino_t source_inode = 0;

  // It lies over an image, which never changes.
  bool is_system() const { return inside == "/"; }
};

// The steps work in a private tmpfs, the stage, and their paths are relative to it. Its folder
// "root" becomes the sandbox's root.
namespace step {

struct MakeDirectory {
  std::string path;
  mode_t mode = 0755;
};
struct MakeFile {
  std::string path;
  std::string content;
  mode_t mode = 0644;
};
struct MakeLink {
  std::string path;
  std::string destination;
};
struct MakeWhiteout {
  std::string path;
};
// `attributes` are MOUNT_ATTR_ flags, here and below.
struct BindSource {
  std::size_t source;
  std::string path;
  std::uint64_t attributes;
};
struct BindStaged {
  std::string from;
  std::string path;
  std::uint64_t attributes;
};
struct MountFilesystem {
  std::string type;
  // An empty value makes a flag.
  std::vector<std::pair<std::string, std::string>> options;
  std::string path;
  std::uint64_t attributes;
  // For an overlay, the host directory that it serves.
  std::string lower;
};

}  // namespace step

using RootStep = std::variant<step::MakeDirectory, step::MakeFile, step::MakeLink, step::MakeWhiteout, step::BindSource,
                              step::BindStaged, step::MountFilesystem>;

// A host path that the steps bind.
struct Source {
  std::string path;
  // Root's files appear as the sandbox's own.
  bool idmapped = false;
};

struct AccessRule {
  enum class Access : std::uint8_t { read, write, devices, socket };
  std::string path;
  Access access;
};

// One line of what the workload can see.
struct Grant {
  enum class Reason : std::uint8_t { declared, system, toolchain, cache, device, temporary };
  enum class Means : std::uint8_t { bind, overlay, copy, memory };
  std::string path;
  HostPath source;
  MountMode mode = MountMode::read_only;
  Reason reason = Reason::declared;
  Means means = Means::bind;
  std::string origin;
  // For a cache, what earlier tasks added. It lies over the source, unless it is the source.
  std::string kept;
};

struct Plan {
  IdPair ids;
  IdPair host_ids;
  // In tree order.
  std::vector<Grant> grants;
  std::vector<Layer> layers;
  // By the path of each cache that is an overlay: the folder that gets its writes, below that of the layers.
  std::map<std::string, std::string> cache_writes;
  std::vector<Source> sources;
  std::vector<RootStep> steps;
  // Empty when Landlock's file rules are not used.
  std::vector<AccessRule> access_rules;
  int landlock_abi = 0;
  NetworkPlan network;
  std::string workspace;
  // Where commands start.
  std::string directory;
  Strings environment;
  std::vector<Warning> warnings;

  bool is_live = false;
  // The workload runs on a kernel of its own.
  bool has_guest = false;
  // The caller is root, and `host_ids` are a stand-in's.
  bool is_remapped = false;
  // The workload is root in an image. The first grant is then a writable "/".
  bool has_writable_root = false;

  // Whether the grant is of memory in a task, and here is a layer that checkpoints keep.
  bool keeps_on_disk(const Grant& grant) const {
    return is_live && grant.reason == Grant::Reason::temporary && grant.path != "/dev/shm";
  }
  // The innermost grant that holds the path, or null.
  const Grant* grant_at(std::string_view path) const;
};

struct PlanOptions {
  Snapshot snapshot = Snapshot::automatic;
  bool nested_sandboxes = false;
  // Where the layers' files will be.
  std::string layers_directory;
  bool is_live = false;
  bool has_guest = false;
};

// Pure. Throws for a manifest that this host cannot honour.
Plan make_plan(const HostFacts& facts, const PlanOptions& options);

}  // namespace remand
