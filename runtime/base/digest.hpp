// SHA-256 and random identifiers.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

struct SHA256state_st;

namespace remand {

using Digest = std::array<char, 32>;

class Sha256 {
 public:
  Sha256();
  ~Sha256();
  void add(std::string_view bytes);
  Digest finish();

 private:
  std::unique_ptr<SHA256state_st> state_;
};

std::string to_hex(const Digest& digest);
std::string sha256_hex(std::string_view bytes);
std::string random_hex(std::size_t bytes);

}  // namespace remand
