#include "plan/mask.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {
namespace {

using Kind = MaskEntry::Kind;

class MaskBuilder {
 public:
  MaskBuilder(const HostFacts& facts, const std::string& layer_source, Mask& mask)
      : facts_(facts), source_(layer_source), mask_(mask) {}

  // Also for a path that is not there yet, if its folder is: the host may make it while the sandbox runs.
  void hide(const std::string& path) {
    if (add_ancestors(path, Absent::give_up)) mask_[key(path)] = {Kind::hidden, facts_.mode_at(path).value_or(0), ""};
  }

  void replace(const FileContent& file) {
    const auto mode = facts_.mode_at(file.path);
    if (mode && add_ancestors(file.path, Absent::give_up))
      mask_.insert({key(file.path), {Kind::replaced, *mode, file.content}});
  }

  void add_mount_point(const std::string& path, const Grant& inner) {
    const bool wants_directory = S_ISDIR(inner.source.mode);
    const auto present = facts_.mode_at(path);
    const bool fits =
        present ? !S_ISLNK(*present) && S_ISDIR(*present) == wants_directory : add_ancestors(path, Absent::make);
    if (!fits) {
      fail(code::invalid_manifest, inner.origin, ": cannot mount at ", printable(inner.path),
           ": a symlink, a hidden path or a file of another type is in the way");
    }
    if (!present)
      mask_.insert({key(path), {Kind::mount_point, wants_directory ? S_IFDIR | 0755U : S_IFREG | 0644U, ""}});
  }

 private:
  enum class Absent : std::uint8_t { give_up, make };

  std::string key(std::string_view path) const { return std::string(relative_to(path, source_)); }

  // A merged directory takes its mode from the topmost layer, so each ancestor repeats the host's.
  bool add_ancestors(std::string_view path, Absent absent) {
    const std::string parent(parent_of(path));
    if (!is_below(parent, source_)) return true;
    if (const auto known = mask_.find(key(parent)); known != mask_.end()) {
      return known->second.kind != Kind::hidden && S_ISDIR(known->second.mode);
    }
    const auto mode = facts_.mode_at(parent);
    if (mode ? !S_ISDIR(*mode) : absent == Absent::give_up) return false;
    if (!add_ancestors(parent, absent)) return false;
    mask_[key(parent)] = {mode ? Kind::ancestor : Kind::mount_point, mode.value_or(S_IFDIR | 0755), ""};
    return true;
  }

  const HostFacts& facts_;
  const std::string& source_;
  Mask& mask_;
};

}  // namespace

void add_to_mask(const HostFacts& facts, const Plan& plan, const Grant& grant, const std::string& layer_source,
                 Mask& mask) {
  MaskBuilder builder(facts, layer_source, mask);
  const std::string& source = grant.source.path;
  const auto shows = [&](const std::string& path) {
    return is_below(path, source) && plan.grant_at(join_path(grant.path, relative_to(path, source))) == &grant;
  };
  for (const auto& path : facts.hidden) {
    if (shows(path)) builder.hide(path);
  }
  for (const auto& file : facts.replaced) {
    if (shows(file.path)) builder.replace(file);
  }
  for (const auto& inner : plan.grants) {
    if (is_below(inner.path, grant.path) && plan.grant_at(parent_of(inner.path)) == &grant)
      builder.add_mount_point(join_path(source, relative_to(inner.path, grant.path)), inner);
  }
}

}  // namespace remand
