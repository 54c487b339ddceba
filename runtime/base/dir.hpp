// Directory handles. A path below one follows no symlink and cannot leave it, so names that the
// workload chose are safe to pass.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace remand {

using Status = struct stat;

// openat2(2). An empty result leaves the reason in errno.
Fd open_resolved(FdView directory, const char* path, int flags, std::uint64_t resolve, mode_t mode = 0) noexcept;

// fsync(2), which not every filesystem has for every kind of file.
void sync_file(FdView file, std::string_view what);

struct DirEntry {
  std::string name;
  bool is_directory;
};

class Dir {
 public:
  Dir() = default;
  explicit Dir(Fd fd) : fd_(std::move(fd)) {}

  // For paths that the caller chose: these follow symlinks.
  static Dir open(const std::string& path);
  static Dir try_open(const std::string& path);
  static Dir create(const std::string& path, mode_t mode);

  explicit operator bool() const { return static_cast<bool>(fd_); }
  FdView fd() const { return fd_; }
  int number() const { return fd_.number(); }

  // The `try_` forms give an empty result and leave errno; the others throw.
  Fd try_open_file(std::string_view path, int flags, mode_t mode = 0) const;
  Fd open_file(std::string_view path, int flags, mode_t mode = 0) const;
  Dir try_child(std::string_view path) const;
  Dir child(std::string_view path) const;
  // Empty when no directory is there. Any other failure throws.
  Dir child_if_present(std::string_view path) const;
  // Makes the directory unless it exists.
  Dir make_child(const std::string& name, mode_t mode = 0700) const;

  // Of one name, which may be a symlink. Nothing when it is absent.
  std::optional<Status> status_of(const std::string& name) const;
  Status status() const;
  std::string read_link(const std::string& name) const;
  // Sorted by name. With a limit, whichever entries the filesystem gives first.
  std::vector<DirEntry> list(std::size_t limit = SIZE_MAX) const;

  // Nothing unless the path is a regular file.
  std::optional<std::string> read(std::string_view path, std::size_t limit = SIZE_MAX) const;
  void write_new(std::string_view path, std::string_view content, mode_t mode = 0600) const;
  // A reader sees the old content or the new, never a part.
  void replace(const std::string& name, std::string_view content) const;
  // The same, and on disk when this returns. For one writer at a time.
  void replace_durably(const std::string& name, std::string_view content) const;
  void sync() const;
  // Removes a name and all below it, at any depth and whatever the modes. Nothing else may be
  // changing the tree. An absent name is no error.
  void remove_tree(const std::string& name) const;

 private:
  Fd fd_;
};

}  // namespace remand
