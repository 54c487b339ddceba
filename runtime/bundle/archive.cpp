#include "bundle/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

constexpr std::size_t piece_size = 128 * kibibyte;

std::string reason_of(archive* handle) {
  const char* reason = archive_error_string(handle);
  const int error = archive_errno(handle);
  return cat(reason != nullptr ? printable_line(reason) : "it is cut short",
             error == ENOSPC || error == EDQUOT ? cat(": ", std::strerror(error)) : "");
}

}  // namespace

ArchiveWriter::ArchiveWriter(FdView file) : archive_(archive_write_new(), archive_write_free) {
  check(archive_write_set_format_pax_restricted(archive_.get()));
  check(archive_write_add_filter_gzip(archive_.get()));
  check(archive_write_set_options(archive_.get(), "gzip:compression-level=1,gzip:!timestamp"));
  check(archive_write_set_bytes_in_last_block(archive_.get(), 1));
  check(archive_write_open_fd(archive_.get(), file.number()));
}

void ArchiveWriter::check(long result) const {
  if (result < 0) fail(code::system, "cannot write the bundle: ", reason_of(archive_.get()));
}

void ArchiveWriter::begin_member(const std::string& name, std::uint64_t size) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  check(archive_write_header(archive_.get(), entry.get()));
}

void ArchiveWriter::write(std::string_view bytes) {
  check(archive_write_data(archive_.get(), bytes.data(), bytes.size()));
}

void ArchiveWriter::finish() { check(archive_write_close(archive_.get())); }

ArchiveReader::ArchiveReader(FdView file) : archive_(archive_read_new(), archive_read_free) {
  ::lseek(file.number(), 0, SEEK_SET);
  // Anything but ARCHIVE_OK for gzip would mean that libarchive runs a program for it.
  if (archive_read_support_format_tar(archive_.get()) != ARCHIVE_OK ||
      archive_read_support_filter_gzip(archive_.get()) != ARCHIVE_OK ||
      archive_read_open_fd(archive_.get(), file.number(), piece_size) != ARCHIVE_OK)
    refuse();
}

void ArchiveReader::refuse() const {
  fail(code::invalid_bundle, "it is not a whole tar archive: ", reason_of(archive_.get()));
}

std::optional<ArchiveMember> ArchiveReader::next() {
  archive_entry* entry = nullptr;
  const int result = archive_read_next_header(archive_.get(), &entry);
  if (result == ARCHIVE_EOF) return std::nullopt;
  if (result != ARCHIVE_OK) refuse();
  const char* name = archive_entry_pathname(entry);
  ArchiveMember member{name != nullptr ? name : "", static_cast<std::uint64_t>(archive_entry_size(entry))};
  if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr ||
      archive_entry_sparse_count(entry) != 0)
    fail(code::invalid_bundle, "its member \"", printable(member.name.substr(0, 200)), "\" is not a plain file");
  return member;
}

void ArchiveReader::read(const std::function<void(std::string_view)>& visit) {
  std::string piece(piece_size, '\0');
  for (la_ssize_t got = 0; (got = archive_read_data(archive_.get(), piece.data(), piece.size())) != 0;) {
    if (got < 0) refuse();
    visit({piece.data(), static_cast<std::size_t>(got)});
  }
}

void check_gzip_stream(FdView file) {
  ::lseek(file.number(), 0, SEEK_SET);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> stream(gzdopen(duplicate(file).release(), "rb"), gzclose);
  if (!stream) fail(code::system, "cannot start zlib");
  std::string piece(piece_size, '\0');
  while (gzdirect(stream.get()) == 0 && gzread(stream.get(), piece.data(), piece.size()) > 0) {
  }
  int error = Z_OK;
  gzerror(stream.get(), &error);
  if (error != Z_OK)
    fail(code::invalid_bundle, error == Z_BUF_ERROR ? "it is cut short" : "its compressed data is damaged");
}

}  // namespace remand
