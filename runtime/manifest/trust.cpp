#include "manifest/trust.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/formats/field.hpp"
#include "base/path.hpp"
#include "base/system/process.hpp"
#include "base/system/shortage.hpp"

namespace remand {
namespace {

std::string records_folder(const std::string& state_directory) { return join_path(state_directory, "trusted"); }

std::string record_name(const ManifestFile& file) { return sha256_hex(cat(file.real_path, '\0', file.sha256)); }

bool exists(const std::string& path) {
  return is_found(::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0, path);
}

// A state directory that somebody else filled must not vouch for anything.
bool is_own(const std::string& path) {
  Status status{};
  return is_found(::lstat(path.c_str(), &status) == 0, path) && status.st_uid == ::geteuid();
}

// A repository that is the home is the user's own.
void add_repositories_around(std::string folder, Strings& trees) {
  for (; folder != "/"; folder = parent_of(folder)) {
    if (exists(join_path(folder, ".git")) && folder != real_path(environment_value("HOME").value_or("/")))
      trees.push_back(folder);
  }
}

Strings untrusted_trees(const Manifest& manifest, const std::string& current_directory) {
  Strings trees = trees_with_mode(manifest, MountMode::write_through);
  trees.insert(trees.begin(), real_path_so_far(manifest.workspace.path));
  add_repositories_around(trees.front(), trees);
  // Otherwise a repository's manifest could escape the check by naming some other workspace.
  if (!manifest.workspace.origin.empty()) add_repositories_around(current_directory, trees);
  for (const ManifestFile& file : manifest.workspace.is_named_by_file ? manifest.files : std::vector<ManifestFile>()) {
    // A pipe lies in no folder.
    if (!file.real_path.starts_with("/dev/")) add_repositories_around(std::string(parent_of(file.real_path)), trees);
  }
  return trees;
}

// A symlink in the tree chooses the file just as well as the file's own content does.
bool is_reached_through(const ManifestFile& file, const std::string& tree) {
  if (is_below(file.real_path, tree)) return true;
  for (std::string_view step = file.path; step != "/"; step = parent_of(step)) {
    const auto name = name_of(step);
    if (name == "." || name == ".." || name.empty()) continue;
    if (is_below(join_path(real_path_so_far(std::string(parent_of(step))), name), tree)) return true;
  }
  return false;
}

Strings checked_pins(const Manifest& manifest, const Strings& pinned_digests) {
  Strings pins;
  for (const auto& given : pinned_digests)
    pins.push_back(lowercase(given.starts_with("sha256:") ? given.substr(7) : given));
  if (pins.empty()) return pins;
  if (manifest.files.empty()) fail(code::usage, "--manifest-digest pins a manifest file, and none was given");
  const auto& top = manifest.files.front();
  if (!contains(pins, top.sha256)) {
    fail(code::untrusted_manifest, printable(top.real_path), " does not match --manifest-digest: its SHA-256 is ",
         top.sha256);
  }
  for (const auto& pin : pins) {
    if (std::none_of(manifest.files.begin(), manifest.files.end(),
                     [&](const auto& file) { return file.sha256 == pin; })) {
      fail(code::untrusted_manifest, "--manifest-digest ", printable(pin), " matches none of the manifest's files");
    }
  }
  return pins;
}

bool has_record_with(const std::string& state_directory, const std::string& field, const std::string& value) {
  const Dir folder = Dir::try_open(records_folder(state_directory));
  return std::ranges::any_of(folder.list(), [&](const DirEntry& entry) {
    // One that is being written has a longer name.
    const auto text = entry.name.size() == 2 * sizeof(Digest) ? folder.read(entry.name) : std::nullopt;
    return text &&
           Json::parse(*text, join_path(records_folder(state_directory), entry.name), code::damaged).bytes(field) ==
               value;
  });
}

}  // namespace

Strings trees_with_mode(const Manifest& manifest, MountMode mode) {
  Strings trees;
  if (manifest.workspace.mode == mode) trees.push_back(real_path_so_far(manifest.workspace.path));
  for (const Mount& mount : manifest.mounts) {
    if (mount.mode == mode) trees.push_back(real_path_so_far(mount.source.empty() ? mount.path : mount.source));
  }
  return trees;
}

void record_trust(const std::string& state_directory, const ManifestFile& file) {
  const Json record = Json::object({{"version", 1}, {"sha256", file.sha256}}).set_bytes("path", file.real_path);
  Dir::create(records_folder(state_directory), 0700).replace(record_name(file), record.dump() + '\n');
}

bool was_ever_trusted(const std::string& state_directory, const std::string& real_path) {
  return has_record_with(state_directory, "path", real_path);
}

bool has_trusted_content(const std::string& state_directory, const std::string& path) try {
  return has_record_with(state_directory, "sha256", sha256_hex(read_document(path)));
} catch (const Error&) {
  // What cannot be read as a manifest was never trusted as one.
  return false;
}

void require_trust(const Manifest& manifest, const std::string& state_directory, const std::string& current_directory,
                   const Strings& pinned_digests, const Strings& vouched_digests) {
  Strings pins = checked_pins(manifest, pinned_digests);
  pins.insert(pins.end(), vouched_digests.begin(), vouched_digests.end());
  if (manifest.files.empty()) return;
  const Strings trees = untrusted_trees(manifest, current_directory);
  for (const auto& file : manifest.files) {
    if (contains(pins, file.sha256) || is_own(join_path(records_folder(state_directory), record_name(file)))) continue;
    for (const auto& tree : trees) {
      if (!is_reached_through(file, tree)) continue;
      fail(code::untrusted_manifest, printable(file.path),
           was_ever_trusted(state_directory, file.real_path) ? " has changed since you trusted it. It" : "",
           " lies inside ", printable(tree),
           ", which a repository or the workload controls, and this content is not trusted. Read it, then run `remand "
           "trust ",
           printable_command({file.path}), "`, or pin it with --manifest-digest ", file.sha256);
    }
  }
}

}  // namespace remand
