// The kernel that a microVM boots: a distribution's own, with the few modules that reach its devices.
#pragma once

#include "base/text.hpp"

namespace remand {

struct LinuxImage {
  std::string path;
  std::string release;
  // Files, in the order of loading. What is built in has none.
  Strings modules;
};

// Its modules are in lib/modules/RELEASE beside the folder of the image, as in an unpacked package, or else the host's.
// Throws when it cannot serve.
LinuxImage read_linux_image(const std::string& path);
// The newest that can serve, among those installed below `root`. Throws when there is none.
LinuxImage find_linux_image(const std::string& root = "/");

// A cpio archive of `init` and the modules.
std::string make_initramfs(const LinuxImage& image, const std::string& init);
// The same, from the state directory for as long as none of those files has changed.
std::string kept_initramfs(const LinuxImage& image, const std::string& init, const std::string& state_directory);

}  // namespace remand
