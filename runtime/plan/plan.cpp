// The second half of planning: from grants to the steps that build the root.
#include "plan/plan.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "plan/grants.hpp"
#include "plan/mask.hpp"

namespace remand {
namespace {

using Access = AccessRule::Access;
using Means = Grant::Means;
using Reason = Grant::Reason;

constexpr std::uint64_t writable = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
constexpr std::uint64_t read_only = writable | MOUNT_ATTR_RDONLY;
constexpr std::uint64_t with_devices = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;

std::string in_root(std::string_view path) { return cat("root", path); }

class StepWriter {
 public:
  StepWriter(const HostFacts& facts, const PlanOptions& options, Plan& plan)
      : facts_(facts), options_(options), plan_(plan) {}

  void write() {
    add(step::MakeDirectory{"root"});
    if (!facts_.image) add(step::BindStaged{"root", "root", writable});
    if (plan_.has_writable_root) add_layer({.source = facts_.image->tree.path, .inside = "/"});
    const auto first_inside = static_cast<std::ptrdiff_t>(plan_.steps.size());
    write_dev();
    write_proc();
    make_directories("/run");
    if (plan_.has_writable_root) make_directories("/root");
    for (const auto& grant : plan_.grants) {
      if (grant.path != "/") write_grant(grant);
    }
    for (const auto& [path, destination] : facts_.links) {
      if (make_room_for(path)) make(path, S_IFLNK, destination);
    }
    for (const auto& [name, content] : facts_.home_files) {
      const std::string path = join_path(facts_.caller.home, name);
      if (make_room_for(path)) make(path, S_IFREG | 0644, content);
    }
    for (const auto& [path, content] : facts_.private_files) {
      if (make_room_for(path)) make(path, S_IFREG | 0644, content);
    }
    for (const auto& file : facts_.late_files) write_late_file(file);
    write_pins_and_terminals();
    if (!facts_.image) return;
    // Only now is it known what the image needs laid over it, and its steps must come first.
    const auto last_inside = static_cast<std::ptrdiff_t>(plan_.steps.size());
    write_image(*facts_.image);
    std::rotate(plan_.steps.begin() + first_inside, plan_.steps.begin() + last_inside, plan_.steps.end());
  }

 private:
  void add(RootStep step) { plan_.steps.push_back(std::move(step)); }

  std::string stage_name(std::string_view purpose) { return cat(purpose, '-', staged_++); }

  std::string stage_directory(std::string_view purpose, mode_t mode = 0755) {
    std::string name = stage_name(purpose);
    add(step::MakeDirectory{name, mode});
    return name;
  }

  // Whether the path lies in memory of the sandbox's own, where making things changes no host file.
  bool is_private(std::string_view path) const {
    const Grant* outer = plan_.grant_at(parent_of(path));
    return outer == nullptr || outer->means == Means::memory || outer->path == "/";
  }

  void make_staged(std::string path, mode_t mode, const std::string& content) {
    if (S_ISDIR(mode)) return add(step::MakeDirectory{std::move(path), mode & 07777});
    if (S_ISLNK(mode)) return add(step::MakeLink{std::move(path), content});
    add(step::MakeFile{std::move(path), content, mode & 07777});
  }

  // In an image, an entry goes into a layer above it, and so takes the place of any symlink that the image has there.
  void make(std::string_view path, mode_t mode, const std::string& content = "") {
    const Grant* outer = plan_.grant_at(parent_of(path));
    if (outer == nullptr || outer->path != "/") return make_staged(in_root(path), mode, content);
    const mode_t present = facts_.image->mode_at(std::string(path)).value_or(0);
    const bool is_ancestor = S_ISDIR(mode) && S_ISDIR(present);
    const auto kind = is_ancestor                         ? MaskEntry::Kind::ancestor
                      : S_ISREG(mode) && S_ISREG(present) ? MaskEntry::Kind::replaced
                                                          : MaskEntry::Kind::mount_point;
    image_mask_[std::string(path.substr(1))] = {kind, is_ancestor ? present : mode, content};
  }

  void write_image(const ImageFacts& image) {
    const std::string lower = stage_directory("image");
    bind_host(image.tree.path, lower, writable, true);
    // Without root the layer takes only the mount points of later grants, and the jail makes the mount read-only.
    const std::string layer = image.is_root ? "layers/0" : stage_directory("layer");
    if (!image.is_root) {
      for (const char* name : {"upper", "work"}) add(step::MakeDirectory{join_path(layer, name)});
    }
    add(step::MountFilesystem{"overlay",
                              {{"lowerdir", cat(write_mask(image_mask_, image.tree.mode), ':', lower)},
                               {"upperdir", layer + "/upper"},
                               {"workdir", layer + "/work"},
                               {"userxattr", ""},
                               {"xino", "on"},
                               {"volatile", ""}},
                              "root",
                              writable,
                              image.tree.path});
    if (!image.is_root) return;
    // The layer's mask goes into the sandbox's record, and only what replaces a file is ever read from there.
    for (auto& [name, entry] : image_mask_) {
      if (entry.kind != MaskEntry::Kind::replaced) entry.content.clear();
    }
    plan_.layers[0].mask = std::move(image_mask_);
  }

  void make_directories(std::string_view path) {
    if (path == "/" || !made_.emplace(path).second) return;
    make_directories(parent_of(path));
    make(path, S_IFDIR | 0755);
  }

  // Makes the parents of a new file or link. False when its place is taken or is not private.
  bool make_room_for(const std::string& path) {
    const bool is_under_leaf =
        std::any_of(leaves_.begin(), leaves_.end(), [&](const auto& leaf) { return is_within(path, leaf); });
    if (is_under_leaf || made_.contains(path) || !is_private(path) || is_within(path, "/proc")) return false;
    make_directories(parent_of(path));
    leaves_.push_back(path);
    return true;
  }

  void make_mount_point(const std::string& path, mode_t mode) {
    if (!S_ISDIR(mode)) {
      if (make_room_for(path)) make(path, S_IFREG | 0644);
    } else if (is_private(path)) {
      make_directories(path);
    }
    // What the private grant itself holds starts from its mount point, wherever that is.
    made_.insert(path);
  }

  void bind_host(const std::string& source, const std::string& staged, std::uint64_t attributes,
                 bool idmapped = false) {
    add(step::BindSource{plan_.sources.size(), staged, attributes});
    plan_.sources.push_back(
        {source, idmapped && facts_.caller.is_remapped() && !facts_.refused_idmap.contains(source)});
  }

  void write_dev() {
    // Root on the host owns these nodes, and could chmod them through a writable mount.
    const std::uint64_t attributes = with_devices | (facts_.caller.is_root_on_host() ? MOUNT_ATTR_RDONLY : 0);
    for (const std::string path : {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
      if (!facts_.mode_at(path)) continue;
      make_mount_point(path, S_IFCHR);
      bind_host(path, in_root(path), attributes);
    }
    const std::vector<Link> links{{"/dev/ptmx", "pts/ptmx"},
                                  {"/dev/fd", "/proc/self/fd"},
                                  {"/dev/stdin", "/proc/self/fd/0"},
                                  {"/dev/stdout", "/proc/self/fd/1"},
                                  {"/dev/stderr", "/proc/self/fd/2"}};
    for (const auto& [path, destination] : links) {
      if (make_room_for(path)) make(path, S_IFLNK, destination);
    }
  }

  void write_proc() {
    make_directories("/proc");
    add(step::MountFilesystem{"proc", {}, in_root("/proc"), writable | MOUNT_ATTR_NOEXEC, ""});
    // The kernel refuses a nested sandbox its own proc while any part of this one is covered.
    if (options_.nested_sandboxes) return;
    Strings sealed{"/proc/sys"};
    if (facts_.caller.is_root_on_host()) {
      sealed.insert(sealed.end(),
                    {"/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/scsi",
                     "/proc/asound", "/proc/driver", "/proc/dynamic_debug", "/proc/pressure", "/proc/mtrr"});
    }
    for (const auto& path : sealed) {
      if (facts_.mode_at(path)) add(step::BindStaged{in_root(path), in_root(path), read_only});
    }
    // The first names the keys of the caller's session. The others are for root alone.
    Strings covered{"/proc/keys"};
    if (facts_.caller.is_root_on_host()) {
      covered.insert(covered.end(), {"/proc/timer_list", "/proc/slabinfo", "/proc/vmallocinfo", "/proc/kpageflags",
                                     "/proc/kpagecount", "/proc/kpagecgroup"});
    }
    for (const auto& path : covered) {
      if (facts_.mode_at(path)) cover(in_root(path), {MaskEntry::Kind::replaced, S_IFREG | 0444, ""});
    }
  }

  // For a bind, which has no layer to put a mask in.
  void cover(const std::string& staged, const MaskEntry& entry) {
    const std::string name = stage_name("cover");
    const mode_t permissions = entry.kind == MaskEntry::Kind::hidden ? 0 : entry.mode & 0777;
    if (S_ISDIR(entry.mode)) {
      add(step::MakeDirectory{name, permissions});
    } else {
      add(step::MakeFile{name, entry.content, permissions});
    }
    add(step::BindStaged{name, staged, read_only});
  }

  // On a writable mount, because the supervisor reaches it through the sandbox's root.
  void write_late_file(const LateFile& file) {
    if (!make_room_for(file.path))
      fail(code::invalid_manifest, "remand needs ", printable(file.path), " inside, and a mount is in its way");
    const std::string staged = stage_name("late");
    add(step::MakeFile{staged, "", file.mode});
    make(file.path, S_IFREG | file.mode);
    add(step::BindStaged{staged, in_root(file.path), writable});
    for (const auto& path : file.covers) {
      const Grant* grant = plan_.grant_at(path);
      const auto hides = [&](const std::string& hidden) { return is_within(path, hidden); };
      if (grant != nullptr && grant->source.path == grant->path && grant->mode == MountMode::read_only &&
          std::none_of(facts_.hidden.begin(), facts_.hidden.end(), hides)) {
        add(step::BindStaged{in_root(file.path), in_root(path), read_only});
      }
    }
  }

  // A mount moves with the folder above it. On the host, another folder could then take the place of a read-only one.
  // In a live sandbox's own layer, a rewind would remove the moved folder from outside, which detaches the mount.
  void pin_way_to(std::string_view path) {
    const std::string_view folder = parent_of(path);
    const Grant* outer = plan_.grant_at(folder);
    if (outer == nullptr || outer->path == folder) return;
    if (outer->mode != MountMode::write_through && !plan_.keeps_on_disk(*outer)) return;
    pin_way_to(folder);
    pinned_.emplace(folder);
  }

  void write_grant(const Grant& grant) {
    make_mount_point(grant.path, grant.source.mode);
    pin_way_to(grant.path);
    switch (grant.means) {
      case Means::memory:
        if (plan_.keeps_on_disk(grant)) return write_own(grant);
        return add(step::BindStaged{stage_directory("private", private_mode(grant)), in_root(grant.path), writable});
      case Means::bind:
        return write_bind(grant);
      case Means::copy:
        return write_copy(grant);
      case Means::overlay:
        break;
    }
    if (is_in_shared_home(grant)) return write_cache_from_home(grant);
    write_overlay(grant, grant.source, mask_of(grant, grant.source.path), in_root(grant.path));
    if (grant.reason == Reason::cache) plan_.cache_writes[grant.path] = cat(plan_.layers.size() - 1, "/upper");
  }

  Mask mask_of(const Grant& grant, const std::string& layer_source) const {
    Mask mask;
    add_to_mask(facts_, plan_, grant, layer_source, mask);
    return mask;
  }

  static std::string tracked_path(const Grant& grant) { return grant.reason == Reason::cache ? "" : grant.path; }

  static bool shows_callers_files(const Grant& grant) {
    return grant.reason != Reason::system && grant.reason != Reason::device;
  }

  // A folder that is a mount point anywhere in the namespace cannot be renamed. Mounted in its own place, it would make
  // renames into it fail with EXDEV, so it becomes one out of sight, under the terminals. Each has a place of its own,
  // because the kernel detaches what is on a folder that the host removes.
  void write_pins_and_terminals() {
    make_directories("/dev/pts");
    for (const std::string& folder : pinned_) {
      const std::string pin = cat("/dev/pts/", stage_name("pin"));
      make_directories(pin);
      const std::string place = in_root(pin);
      add(step::BindStaged{in_root(folder), place, read_only});
      cover(place, {MaskEntry::Kind::hidden, S_IFDIR, ""});
    }
    add(step::MountFilesystem{
        "devpts", {{"ptmxmode", "0666"}, {"mode", "0600"}, {"max", "256"}}, in_root("/dev/pts"), with_devices, ""});
  }

  void write_bind(const Grant& grant) {
    const std::uint64_t attributes = grant.reason == Reason::device       ? with_devices | MOUNT_ATTR_RDONLY
                                     : grant.mode == MountMode::read_only ? read_only
                                                                          : writable;
    bind_host(grant.source.path, in_root(grant.path), attributes, shows_callers_files(grant));
    for (const auto& [name, entry] : mask_of(grant, grant.source.path)) {
      const std::string path = join_path(grant.path, name);
      const bool is_masked = entry.kind == MaskEntry::Kind::hidden || entry.kind == MaskEntry::Kind::replaced;
      if (is_masked && grant.mode == MountMode::write_through) {
        // Otherwise the path would move to where the next run does not mask it, and another could take its place.
        pin_way_to(path);
        // The kernel guards a mount point only against the processes of its own mount namespace.
        if (options_.nested_sandboxes && !options_.has_guest) {
          fail(code::unsupported, grant.origin, ": a nested sandbox could move ", printable(path), ", which is ",
               entry.kind == MaskEntry::Kind::hidden ? "hidden" : "masked",
               ", in this write-through mount. Mount less, or choose another system call profile");
        }
      }
      if (entry.kind == MaskEntry::Kind::hidden && grant.reason == Reason::declared) {
        plan_.warnings.push_back(
            {cat(printable(path),
                 " is hidden by a mount over it, which the host undoes if it creates or replaces the file")});
      }
      // A hidden symlink's destination is hidden in its own right.
      const bool is_coverable = entry.mode != 0 && !S_ISLNK(entry.mode);
      if (entry.kind != MaskEntry::Kind::ancestor && is_coverable) cover(in_root(path), entry);
    }
  }

  // Returns the layer's folder on the stage.
  std::string add_layer(Layer layer) {
    if (plan_.layers.empty()) {
      add(step::MakeDirectory{"layers"});
      bind_host(options_.layers_directory, "layers", writable);
    }
    if (layer.kind != Layer::Kind::own && !layer.is_system()) {
      layer.mask_for = [source = layer.source, find = facts_.mask_for](const std::string& path, mode_t mode) {
        return find(join_path(source, path), mode);
      };
    }
    plan_.layers.push_back(std::move(layer));
    return cat("layers/", plan_.layers.size() - 1);
  }

  mode_t private_mode(const Grant& grant) const { return grant.path == facts_.caller.home ? 0700 : 01777; }

  void write_own(const Grant& grant) {
    const std::string tree = add_layer({.kind = Layer::Kind::own, .inside = grant.path}) + "/tree";
    add(step::MakeDirectory{tree, private_mode(grant)});
    add(step::BindStaged{tree, in_root(grant.path), writable});
  }

  void write_copy(const Grant& grant) {
    const bool is_file = !S_ISDIR(grant.source.mode);
    const std::string source(is_file ? parent_of(grant.source.path) : grant.source.path);
    const std::string only(relative_to(grant.source.path, source));
    const std::string folder = add_layer(
        {Layer::Kind::copy, source, only, grant.mode == MountMode::cow, mask_of(grant, source), tracked_path(grant)});
    if (!is_file) plan_.layers.back().source_inode = grant.source.inode;
    add(step::BindStaged{join_path(folder + "/tree", only), in_root(grant.path), writable});
  }

  std::string write_mask(const Mask& mask, mode_t top_mode) {
    std::string folder = stage_directory("mask", top_mode & 07777);
    for (const auto& [name, entry] : mask) {
      const std::string path = join_path(folder, name);
      if (entry.kind == MaskEntry::Kind::hidden) {
        add(step::MakeWhiteout{path});
      } else {
        make_staged(path, entry.mode, entry.content);
      }
    }
    return folder;
  }

  void write_overlay(const Grant& grant, const HostPath& source, const Mask& mask, const std::string& staged) {
    const bool is_writable = grant.mode != MountMode::read_only;
    std::string lower = stage_directory("lower");
    // What was kept belongs to the workload's own user already.
    bind_host(source.path, lower, writable, shows_callers_files(grant) && source.path != grant.kept);
    if (!grant.kept.empty() && source.path != grant.kept) {
      const std::string kept = stage_directory("kept");
      bind_host(grant.kept, kept, writable);
      lower = cat(kept, ':', lower);
    }
    // Without an upper layer the kernel wants two lower ones, even if the mask is empty.
    const bool has_mask = !mask.empty() || !is_writable;
    if (has_mask) lower = cat(write_mask(mask, source.mode), ':', lower);
    step::MountFilesystem overlay{
        "overlay", {{"lowerdir", lower}, {"userxattr", ""}}, staged, is_writable ? writable : read_only, source.path};
    // Otherwise files and their directories report different devices, and `du -x` skips the files.
    if (has_mask || source.device != facts_.state_device) overlay.options.emplace_back("xino", "on");
    if (is_writable) {
      const std::string folder =
          add_layer({Layer::Kind::overlay, source.path, "", grant.mode == MountMode::cow, mask, tracked_path(grant)});
      if (grant.reason == Grant::Reason::declared) plan_.layers.back().source_inode = source.inode;
      // Without "volatile", unmounting syncs the whole of the host's filesystem.
      overlay.options.insert(overlay.options.end(),
                             {{"upperdir", folder + "/upper"}, {"workdir", folder + "/work"}, {"volatile", ""}});
    }
    add(std::move(overlay));
  }

  bool is_in_shared_home(const Grant& grant) const {
    const HostPath& home = facts_.home;
    // Lower layers must not overlap, and what was kept usually lies in the home.
    return grant.reason == Reason::cache && grant.kept.empty() && is_below(grant.source.path, home.path) &&
           !home.has_mounts_below && !facts_.refused_as_layer.contains(home.path) &&
           !facts_.refused_idmap.contains(home.path);
  }

  // An overlay costs as much as twenty binds, so one over the home serves every cache in it. It stays
  // on the stage, and only the caches are bound into the root.
  void write_cache_from_home(const Grant& grant) {
    if (shared_home_.empty()) {
      Mask mask;
      for (const auto& cache : plan_.grants) {
        if (is_in_shared_home(cache)) add_to_mask(facts_, plan_, cache, facts_.home.path, mask);
      }
      shared_home_ = stage_directory("home");
      write_overlay(grant, facts_.home, mask, shared_home_);
      shared_home_writes_ = cat(plan_.layers.size() - 1, "/upper");
    }
    plan_.cache_writes[grant.path] = join_path(shared_home_writes_, relative_to(grant.source.path, facts_.home.path));
    add(step::BindStaged{join_path(shared_home_, relative_to(grant.source.path, facts_.home.path)), in_root(grant.path),
                         writable});
  }

  const HostFacts& facts_;
  const PlanOptions& options_;
  Plan& plan_;
  std::set<std::string> made_;
  std::set<std::string> pinned_;
  Strings leaves_;
  Mask image_mask_;
  std::string shared_home_;
  std::string shared_home_writes_;
  std::size_t staged_ = 0;
};

std::vector<AccessRule> access_rules_for(const std::vector<Grant>& grants) {
  // Debuggers write to /proc/PID/mem.
  std::vector<AccessRule> rules{{"/", Access::read}, {"/dev", Access::devices}, {"/proc", Access::devices}};
  for (const auto& grant : grants) {
    if (grant.mode != MountMode::read_only)
      rules.push_back({grant.path, S_ISSOCK(grant.source.mode) ? Access::socket : Access::write});
  }
  return rules;
}

}  // namespace

Plan make_plan(const HostFacts& facts, const PlanOptions& options) {
  if (options.nested_sandboxes && facts.caller.is_root_on_host()) {
    fail(code::setup_failed,
         "a nested system call profile leaves /proc/sys unmasked, and root cannot be mapped to another user "
         "here, so the workload could write to it. Run remand as another user");
  }
  const bool is_root_in_image = facts.image && facts.image->is_root;
  Plan plan{.ids = is_root_in_image ? IdPair() : facts.caller.ids,
            .host_ids = facts.caller.host_ids,
            .landlock_abi = facts.landlock_abi,
            .network = facts.network,
            .workspace = facts.mounts.at(0).target,
            .directory = facts.directory,
            .warnings = facts.warnings,
            .is_live = options.is_live,
            .has_guest = options.has_guest,
            .is_remapped = facts.caller.is_remapped(),
            .has_writable_root = is_root_in_image};
  choose_grants(facts, options, plan);
  StepWriter(facts, options, plan).write();
  // The first version of Landlock refuses every rename across directories, and any version refuses
  // the mounts of a nested sandbox.
  if (facts.landlock_abi >= 2 && !options.nested_sandboxes) plan.access_rules = access_rules_for(plan.grants);
  if (options.nested_sandboxes && !options.has_guest) {
    plan.warnings.push_back(
        {"nested sandboxes are permitted: the workload can make namespaces and mounts, and neither Landlock's "
         "file rules nor the masks over /proc apply"});
  }
  for (const auto& [name, value] : facts.environment) plan.environment.push_back(cat(name, '=', value));
  return plan;
}

}  // namespace remand
