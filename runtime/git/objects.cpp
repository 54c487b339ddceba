#include "git/objects.hpp"

// As in base/digest.cpp: the direct calls link only the hash.
#define OPENSSL_SUPPRESS_DEPRECATED
#define ZLIB_CONST
#include <openssl/sha.h>
#include <zlib.h>

#include <array>

#include "base/digest.hpp"
#include "base/error.hpp"

namespace remand::git {
namespace {

class IdHash {
 public:
  explicit IdHash(std::string_view id) : is_sha1_(id.size() == 2 * SHA_DIGEST_LENGTH) { SHA1_Init(&sha1_); }

  void add(std::string_view bytes) {
    if (!is_sha1_) return sha256_.add(bytes);
    SHA1_Update(&sha1_, bytes.data(), bytes.size());
  }

  std::string finish() {
    if (!is_sha1_) return to_hex(sha256_.finish());
    std::string digest(SHA_DIGEST_LENGTH, '\0');
    SHA1_Final(reinterpret_cast<unsigned char*>(digest.data()), &sha1_);
    return to_hex(digest);
  }

 private:
  bool is_sha1_;
  SHA_CTX sha1_{};
  Sha256 sha256_;
};

}  // namespace

struct Inflater::Stream : z_stream {};

Inflater::Inflater() : stream_(new Stream{}) {
  if (inflateInit(stream_) == Z_OK) return;
  delete stream_;
  fail(code::system, "cannot start zlib");
}

Inflater::~Inflater() {
  inflateEnd(stream_);
  delete stream_;
}

bool Inflater::add(std::string_view bytes, const Sink& sink) {
  std::array<char, 16 * kibibyte> out;
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(out.data());
    stream_->avail_out = out.size();
    const int result = inflate(stream_, Z_NO_FLUSH);
    sink({out.data(), out.size() - stream_->avail_out});
    has_ended_ = result == Z_STREAM_END;
    if (result != Z_OK && result != Z_BUF_ERROR) return false;
  } while (stream_->avail_out == 0);
  return true;
}

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string id_like(std::string_view other, const Object& object) {
  IdHash hash(other);
  hash.add(cat(object.type, ' ', object.data.size(), '\0'));
  hash.add(object.data);
  return hash.finish();
}

bool has_id(const Object& object, std::string_view id) { return id_like(id, object) == id; }

std::optional<Object> read_loose_object(std::string_view id, const std::function<void(const Sink&)>& source) {
  Inflater inflater;
  IdHash hash(id);
  Object object;
  const Sink keep = [&](std::string_view bytes) {
    hash.add(bytes);
    object.is_cut = object.is_cut || object.data.size() + bytes.size() > largest_object;
    if (!object.is_cut) object.data += bytes;
  };
  bool wants_more = true;
  source([&](std::string_view piece) { wants_more = wants_more && inflater.add(piece, keep); });
  const auto header_end = object.data.find('\0');
  if (!inflater.has_ended() || header_end == std::string::npos || hash.finish() != id) return std::nullopt;
  object.type = object.data.substr(0, std::min(header_end, object.data.find(' ')));
  object.data.erase(0, header_end + 1);
  return object;
}

Commit parse_commit(std::string_view data) {
  const auto headers = data.substr(0, data.find("\n\n"));
  Commit commit{.message = std::string(trim(data.substr(headers.size())))};
  for (const auto line : split(headers, '\n')) {
    const auto value = line.substr(std::min(line.find(' '), line.size() - 1) + 1);
    // Git takes the first of each, and ignores a repeat.
    if (line.starts_with("tree ") && commit.tree.empty() && is_object_id(value)) commit.tree = value;
    if (line.starts_with("parent ") && is_object_id(value)) commit.parents.emplace_back(value);
    if (line.starts_with("author ") && commit.author.empty()) {
      commit.author = value.substr(0, value.rfind('>') + 1);
      const auto time = words(value.substr(commit.author.size()));
      commit.seconds = time.empty() ? 0 : static_cast<std::uint32_t>(parse_number(time[0]).value_or(0));
    }
  }
  return commit;
}

std::vector<TreeEntry> parse_tree(std::string_view data, std::size_t id_digits) {
  std::vector<TreeEntry> entries;
  for (;;) {
    const auto blank = data.find(' ');
    const auto end = data.find('\0');
    if (end == std::string_view::npos || blank > end || data.size() - end - 1 < id_digits / 2) return entries;
    entries.push_back({static_cast<std::uint32_t>(parse_number(data.substr(0, blank), 8).value_or(0)),
                       std::string(data.substr(blank + 1, end - blank - 1)),
                       to_hex(data.substr(end + 1, id_digits / 2))});
    data.remove_prefix(end + 1 + id_digits / 2);
  }
}

}  // namespace remand::git
