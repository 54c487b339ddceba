#include "host/knowledge.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {

const Json& host_knowledge() {
  static const Json knowledge =
      Json::parse(embedded_json("policies", "host").value(), "policies/host.json", code::damaged);
  return knowledge;
}

std::string expand_home(std::string_view path, std::string_view home) {
  return path.starts_with("~/") ? join_path(home, path.substr(2)) : std::string(path);
}

}  // namespace remand
