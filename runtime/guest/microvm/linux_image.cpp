#include "guest/microvm/linux_image.hpp"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/dir.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "base/system/process.hpp"
#include "base/units.hpp"
#include "host/remembered.hpp"

namespace remand {
namespace {

// An unpacked package has no modules.dep, so their places and their order are given here.
constexpr std::array needed_modules{"drivers/virtio/virtio_ring",
                                    "drivers/virtio/virtio",
                                    "drivers/virtio/virtio_mmio",
                                    "drivers/virtio/virtio_balloon",
                                    "drivers/char/virtio_console",
                                    "fs/fuse/fuse",
                                    "fs/fuse/virtiofs"};

// By the x86 boot protocol, "HdrS" is at 0x202, and the number at 0x20e is the place of the version, less 0x200.
std::string release_in(std::string_view start) {
  if (start.size() < 0x210 || start.substr(0x202, 4) != "HdrS") return "";
  const std::size_t place =
      0x200 + static_cast<std::uint8_t>(start[0x20e]) + 256 * std::size_t{static_cast<std::uint8_t>(start[0x20f])};
  const std::string_view version = start.substr(std::min(place, start.size()), 128);
  const std::string_view release = version.substr(0, version.find_first_of(std::string_view(" \0", 2)));
  return is_plain_relative(release) && !contains(release, "/") ? std::string(release) : "";
}

// Empty for a kernel that has none.
std::string modules_folder_of(const LinuxImage& image) {
  const std::string folder(parent_of(image.path));
  for (const std::string& place :
       {folder, cat(folder, "/../lib/modules/", image.release), cat(folder, "/../usr/lib/modules/", image.release),
        cat("/lib/modules/", image.release)}) {
    if (::access(join_path(place, "modules.builtin").c_str(), F_OK) == 0) return real_path(place).value_or(place);
  }
  return "";
}

void add_cpio_entry(std::string& archive, std::string_view name, unsigned mode, std::string_view content = {}) {
  const auto pad = [&] { archive.resize((archive.size() + 3) / 4 * 4); };
  // The "newc" format: inode, mode, user, group, links, time, size, four device numbers, the name's size, a checksum.
  const std::array<std::size_t, 13> fields{archive.size(),  mode, 0, 0, 1, 0, content.size(), 0, 0, 0, 0,
                                           name.size() + 1, 0};
  archive += "070701";
  for (const std::size_t field : fields) {
    std::array<char, 17> digits{};
    std::snprintf(digits.data(), digits.size(), "%08zx", field);
    archive += digits.data();
  }
  append(archive, name, '\0');
  pad();
  archive += content;
  pad();
}

std::string whole_file(const std::string& path) {
  auto content = read_file(path);
  if (!content) fail_errno("cannot read ", printable(path));
  return std::move(*content);
}

}  // namespace

LinuxImage read_linux_image(const std::string& path) {
  const auto start = read_file(path, 0x10400);
  if (!start) {
    const bool is_other_kind = ::access(path.c_str(), R_OK) == 0;
    fail(code::setup_failed, printable(path), " cannot be read: ", is_other_kind ? "Not a file" : std::strerror(errno));
  }
  LinuxImage image{real_path(path).value_or(path), release_in(*start)};
  if (image.release.empty()) fail(code::setup_failed, printable(path), " is not a Linux kernel in the bzImage format");
  const std::string folder = modules_folder_of(image);
  if (folder.empty())
    fail(code::setup_failed, printable(path), " has no modules.builtin in lib/modules/", printable(image.release));
  const std::string built_in = whole_file(join_path(folder, "modules.builtin"));
  for (const std::string_view module : needed_modules) {
    const std::string name = cat("kernel/", module, ".ko");
    if (contains(built_in, name)) continue;
    const std::size_t known = image.modules.size();
    for (const char* ending : {"", ".xz", ".zst", ".gz"}) {
      const std::string file = cat(folder, '/', name, ending);
      if (image.modules.size() == known && ::access(file.c_str(), R_OK) == 0) image.modules.push_back(file);
    }
    if (image.modules.size() == known)
      fail(code::setup_failed, printable(path), " lacks the module ", name_of(module), " in ", printable(folder));
  }
  return image;
}

LinuxImage find_linux_image(const std::string& root) {
  Strings paths;
  for (const char* pattern : {"boot/vmlinuz-*", "usr/lib/modules/*/vmlinuz"}) {
    glob_t found{};
    if (::glob(join_path(root, pattern).c_str(), 0, nullptr, &found) == 0) {
      const auto first = paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
      std::sort(first, paths.end(),
                [](const auto& one, const auto& other) { return ::strverscmp(one.c_str(), other.c_str()) > 0; });
    }
    ::globfree(&found);
  }
  std::string obstacle;
  for (const std::string& path : paths) {
    try {
      return read_linux_image(path);
    } catch (const Error& error) {
      if (obstacle.empty()) obstacle = error.what();
    }
  }
  fail(code::setup_failed, obstacle.empty() ? "there is none in /boot" : obstacle);
}

std::string make_initramfs(const LinuxImage& image, const std::string& init) {
  std::string archive;
  add_cpio_entry(archive, "init", S_IFREG | 0755, whole_file(init));
  add_cpio_entry(archive, "modules", S_IFDIR | 0755);
  for (std::size_t at = 0; at < image.modules.size(); ++at) {
    const std::string& module = image.modules[at];
    add_cpio_entry(archive, cat("modules/", at, '-', name_of(module)), S_IFREG | 0644, whole_file(module));
  }
  add_cpio_entry(archive, "TRAILER!!!", 0);
  return archive;
}

std::string kept_initramfs(const LinuxImage& image, const std::string& init, const std::string& state_directory) {
  const std::int64_t now_ns = wall_clock_ns();
  Strings files = image.modules;
  files.push_back(init);
  std::string stamps;
  bool is_settled = true;
  for (const std::string& file : files) {
    Status status{};
    if (::stat(file.c_str(), &status) != 0) fail_errno("cannot read ", printable(file));
    const HostStamp stamp = HostStamp::of(status);
    append(stamps, stamp.device, ' ', stamp.inode, ' ', stamp.modified_ns, ' ', stamp.changed_ns, ' ');
    is_settled = is_settled && stamp.is_settled(now_ns);
  }
  stamps += '\n';
  // By the paths, so that an upgrade replaces the record.
  const std::string question = cat("initramfs\n", join(files, "\n"));
  if (const auto kept = recall_survey(state_directory, question); kept && kept->starts_with(stamps))
    return kept->substr(stamps.size());
  std::string archive = make_initramfs(image, init);
  if (is_settled) remember_survey(state_directory, question, stamps + archive);
  return archive;
}

}  // namespace remand
