// The keys of the audit log. libsodium does the arithmetic: OpenSSL reaches Ed25519 only through its
// providers, which take longer to load than a sandbox takes to start.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace remand {

inline constexpr const char* signing_key_variable = "REMAND_SIGNING_KEY";
// In the state directory.
inline constexpr const char* keys_folder_name = "audit-keys";

// A public key is 64 hex digits, here and in every file of remand's.
std::string read_public_key(const std::string& pem_path);
std::string public_key_pem(const std::string& key);
bool is_signed_by(const std::string& key, std::string_view message, std::string_view signature);

class SigningKey {
 public:
  // The file that $REMAND_SIGNING_KEY names, else the state directory's key, which is made on first use.
  static SigningKey in_use(const std::string& state_directory);
  static SigningKey read(const std::string& pem_path);
  SigningKey(const SigningKey&) = default;
  SigningKey& operator=(const SigningKey&) = default;
  ~SigningKey();

  const std::string& public_key() const { return public_key_; }
  // Of a key from elsewhere: the state directory's, which will sign the review and the apply.
  const std::string& successor() const { return successor_; }
  std::string sign(std::string_view message) const;

 private:
  SigningKey(std::string_view pem, const std::string& name);

  std::array<unsigned char, 64> secret_{};
  std::string public_key_;
  std::string successor_;
};

// The public halves of the keys that have signed in this state directory. Creates nothing.
Strings own_public_keys(const std::string& state_directory);

// HMAC-SHA-256 under a key of the state directory's, so that a guess at a hashed value cannot be tested
// with the log alone.
class KeyedHash {
 public:
  explicit KeyedHash(std::string state_directory) : state_directory_(std::move(state_directory)) {}
  std::string operator()(std::string_view text) const;

 private:
  std::string state_directory_;
  mutable std::string key_;
};

}  // namespace remand
