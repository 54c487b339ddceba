// Preloaded on releases of gVisor that refuse AT_NO_AUTOMOUNT, with which `ls` and `stat` look at every file. A guest
// has no automounts, so the flag means nothing there. This links no library, and so suits any C library.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int folder, const char* path, int flags, unsigned mask, struct statx* status) noexcept {
  return static_cast<int>(syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status));
}

int fstatat(int folder, const char* path, struct stat* status, int flags) noexcept {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags & ~AT_NO_AUTOMOUNT));
}

int fstatat64(int folder, const char* path, struct stat64* status, int flags) noexcept {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags & ~AT_NO_AUTOMOUNT));
}
