// A flat archive of plain files: tar, in gzip. libarchive's header stays in archive.cpp.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.hpp"

struct archive;

namespace remand {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

class ArchiveWriter {
 public:
  explicit ArchiveWriter(FdView file);

  void begin_member(const std::string& name, std::uint64_t size);
  void write(std::string_view bytes);
  void finish();

 private:
  void check(long result) const;

  ArchiveHandle archive_;
};

struct ArchiveMember {
  std::string name;
  std::uint64_t size = 0;
};

// Throws an Error of `code::invalid_bundle` for anything but regular files in a whole tar archive.
class ArchiveReader {
 public:
  explicit ArchiveReader(FdView file);

  // Nothing at the end.
  std::optional<ArchiveMember> next();
  void read(const std::function<void(std::string_view)>& visit);

 private:
  [[noreturn]] void refuse() const;

  ArchiveHandle archive_;
};

// libarchive reads gzip without checking its checksum or that it ends, so zlib does both first.
void check_gzip_stream(FdView file);

}  // namespace remand
