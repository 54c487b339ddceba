#include "host/knowledge.hpp"

#include "base/embedded.hpp"
#include "base/formats/packed.hpp"
#include "base/path.hpp"
#include "host/knowledge_fields.hpp"

namespace remand {
namespace {

CredentialKnowledge read_credential_knowledge() {
  std::map<std::string, Strings> lists;
  Packing::unpack(packed_credential_lists(), lists);
  const auto list = [&](const char* key) { return std::move(lists.at(key)); };
  return {.examples = PatternSet(list("examples")),
          .git_settings = PatternSet(list("git_settings")),
          .git_addresses = PatternSet(list("git_addresses")),
          .settings = PatternSet(list("settings")),
          .logins = PatternSet(list("logins")),
          .keys = PatternSet(list("keys")),
          .suspects = PatternSet(list("suspects")),
          .packages = PatternSet(list("packages")),
          .public_marks = list("public_marks"),
          .secret_marks = list("secret_marks"),
          .password_stems = list("password_stems"),
          .password_words = list("password_words"),
          .secret_stems = list("secret_stems"),
          .secret_words = list("secret_words"),
          .plain_endings = list("plain_endings"),
          .token_prefixes = list("token_prefixes"),
          .published_words = list("published_words")};
}

}  // namespace

const HostKnowledge& host_knowledge() {
  static const HostKnowledge knowledge = [] {
    HostKnowledge known;
    Packing::unpack(packed_host_knowledge(), known);
    return known;
  }();
  return knowledge;
}

const CredentialKnowledge& credential_knowledge() {
  static const CredentialKnowledge knowledge = read_credential_knowledge();
  return knowledge;
}

std::string_view credential_knowledge_text() { return embedded_json("policies", "credentials").value(); }

std::string expand_home(std::string_view path, std::string_view home) {
  return path.starts_with("~/") ? join_path(home, path.substr(2)) : std::string(path);
}

}  // namespace remand
