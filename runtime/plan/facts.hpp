// All that planning needs to know about the host. Paths are absolute and have no symlink in them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/system/process.hpp"
#include "manifest/manifest.hpp"
#include "plan/network_plan.hpp"

namespace remand {

// A symlink on the way to a granted path, made again inside so that both spellings work.
struct Link {
  std::string path;
  std::string destination;
};

struct HostPath {
  std::string path;
  mode_t mode = 0;
  dev_t device = 0;
  ino_t inode = 0;
  bool has_mounts_below = false;
  // Overlayfs cannot copy up a file whose owner or group is not mapped.
  bool has_foreign_owners = false;
};

struct HostMount {
  HostPath source;
  std::string target;
  MountMode mode = MountMode::read_only;
  // Where it was asked for, for errors.
  std::string origin;
};

struct HostCache {
  // As in policies/host.json.
  std::string name;
  // Its mode is zero when the host has no such cache.
  HostPath place;
  // What earlier tasks added to it. Empty when they added nothing.
  std::string kept;
};

struct FileContent {
  std::string path;
  std::string content;
};

// A file that is empty when the jail stands, and is filled from outside. So init never holds its content.
struct LateFile {
  std::string path;
  mode_t mode = 0644;
  // Host files in whose place it is shown too, where the sandbox sees them.
  Strings covers;
};

// The host's trust roots.
struct TrustRoots {
  std::string file;
  // The same roots, a file each, named by hash. Empty when there is no such folder.
  std::string folder;
};

struct Caller {
  IdPair ids;
  // Who the workload is to the host. It differs from `ids` only for root.
  IdPair host_ids;
  std::string name;
  std::string home;

  bool is_remapped() const { return ids != host_ids; }
  // The workload then owns root's files, even without capabilities.
  bool is_root_on_host() const { return host_ids.user == 0; }
};

// Something to know about the sandbox. `explain` and the result show all; `shown` is for stderr.
struct Warning {
  enum class Shown : std::uint8_t { never, on_failure, always };
  std::string text;
  Shown shown = Shown::never;
};

// What is shown in place of the host's entry.
struct MaskEntry {
  enum class Kind : std::uint8_t { hidden, replaced, mount_point, ancestor };
  Kind kind;
  // With the file type.
  mode_t mode = 0;
  std::string content;
};
// For a path and the mode that lstat gives for it now. Nothing when it is shown as it is. It reads the host's file, and
// any thread may call it.
using MaskFinder = std::function<std::optional<MaskEntry>(const std::string& path, mode_t mode)>;

// An unpacked image, which is the sandbox's root.
struct ImageFacts {
  HostPath tree;
  // The workload has uid 0, and a writable layer over the tree.
  bool is_root = false;
  // The mode of an inside path in the tree, by lstat. Nothing when it is absent, or a symlink is on the way.
  std::function<std::optional<mode_t>(const std::string&)> mode_at;
};

struct HostFacts {
  Caller caller;
  HostPath home;
  dev_t state_device = 0;
  int landlock_abi = 0;

  // The workspace first, then its git directory if that lies outside, then the manifest's mounts.
  std::vector<HostMount> mounts;
  // Where commands start.
  std::string directory;
  // One or the other.
  std::vector<HostPath> system;
  std::optional<ImageFacts> image;
  std::vector<HostPath> toolchains;
  // Those of them that are no installation, and so may hold anything.
  Strings loose_folders;
  // Where the caller's variables have tools write. Each must be writable inside.
  Strings tool_folders;
  std::vector<HostCache> caches;
  // Where this workspace's tasks keep what they add to the caches. Empty: it is thrown away.
  std::string kept_caches;
  std::vector<HostPath> devices;
  std::vector<Link> links;

  // Host paths that no mount may show, and host files that are shown with other content.
  Strings hidden;
  std::vector<FileContent> replaced;
  // Among the workspace's files of the known kinds: those that lose their credentials, and those that are tracked or
  // revealed.
  Strings masked;
  Strings unmasked;
  // For what the host makes or changes later.
  MaskFinder mask_for;
  // Relative to the private home.
  std::vector<FileContent> home_files;
  // Made where no mount shows the host's.
  std::vector<FileContent> private_files;
  std::vector<LateFile> late_files;
  TrustRoots trust_roots;
  NetworkPlan network;
  std::map<std::string, std::string> environment;
  std::vector<Warning> warnings;

  // The mode of a host path, by lstat. Nothing when it is absent.
  std::function<std::optional<mode_t>(const std::string&)> mode_at;

  // Sources that the kernel has turned down as an overlay's layer or for an idmapped mount. Only
  // trying tells, so a launch that learns of one plans again.
  std::set<std::string> refused_as_layer;
  std::set<std::string> refused_idmap;
};

}  // namespace remand
