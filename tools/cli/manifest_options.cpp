#include "cli/manifest_options.hpp"

#include <unistd.h>

#include <algorithm>

#include "audit/keys.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "base/pattern.hpp"
#include "budget/limits.hpp"
#include "cli/selection.hpp"
#include "host/caller.hpp"
#include "host/locate.hpp"
#include "host/repository.hpp"
#include "manifest/denial.hpp"
#include "manifest/trust.hpp"

namespace remand {
namespace {

Json list_of(Json item) { return Json::array().push(std::move(item)); }

// A path may hold colons of its own, so the last part is a mode unless the whole names a file.
Json mount_fragment(const std::string& text) {
  Json mount = Json::object({{"path", text}});
  const auto colon = text.rfind(':');
  if (colon != std::string::npos) {
    const std::string mode = text.substr(colon + 1);
    if (contains(mount_mode_names(), mode) || (::access(text.c_str(), F_OK) != 0 && !contains(mode, "/"))) {
      mount.set("path", text.substr(0, colon)).set("mode", mode);
    } else if (mode.starts_with('/') && ::access(text.c_str(), F_OK) != 0) {
      const Json moved = Json::object({{"path", mode}, {"source", text.substr(0, colon)}});
      fail(code::usage,
           "--mount takes PATH[:MODE], and shows the path at the same place inside. For another place, add to the "
           "manifest: ",
           printable(Json::object({{"mounts", list_of(moved)}}).dump()));
    }
  }
  return Json::object({{"mounts", list_of(mount)}});
}

Json environment_fragment(const std::string& text) {
  const auto equals = text.find('=');
  const Json env = equals == std::string::npos
                       ? Json::object({{"pass", list_of(text)}})
                       : Json::object({{"set", Json::object().set(text.substr(0, equals), text.substr(equals + 1))}});
  return Json::object({{"env", env}});
}

Json secret_fragment(const std::string& text) {
  const auto parts = split(text, '@');
  // The text is not repeated, since it may be the secret itself.
  if (parts.size() != 2)
    fail(code::usage,
         "--secret takes NAME@HOST, where NAME is a variable that you have exported, as in --secret "
         "API_TOKEN@api.example.com");
  const auto host = split_port(parts[1]);
  const Json secret = Json::object({{"name", parts[0]},
                                    {"from", Json::object({{"env", parts[0]}})},
                                    {"hosts", list_of(host ? host->host : parts[1])}});
  return egress_grant(parts[1]).set("secrets", list_of(secret));
}

Json publish_fragment(const std::string& text) {
  std::string_view ports = text;
  // Docker's longer spellings of the same.
  if (ports.ends_with("/tcp")) ports.remove_suffix(std::string_view("/tcp").size());
  for (const std::string_view address : {"127.0.0.1:", "localhost:"}) {
    if (ports.starts_with(address)) ports.remove_prefix(address.size());
  }
  const auto parts = split(ports, ':');
  const auto host = parse_number(parts.front());
  const auto inside = parse_number(parts.back());
  if (parts.size() > 2 || !host || !inside) {
    fail(code::usage, "--publish takes [HOST_PORT:]PORT, for one TCP port on the host's loopback, not \"",
         printable(text), '"');
  }
  const Json pair = *host == *inside ? Json(*inside) : Json::object({{"inside", *inside}, {"host", *host}});
  return Json::object({{"ports", Json::object({{"publish", list_of(pair)}})}});
}

Json budget_fragment(std::string_view budget, const std::string& text) {
  return Json::object({{"budgets", Json::object({{budget, text}})}});
}

// Empty when there is no workspace.
std::string workspaces_own(const ManifestRequest& request) {
  const auto workspace = real_path(request.workspace.value_or(request.default_workspace.value_or(".")));
  return workspace ? join_path(*workspace, "remand.json") : "";
}

// A path on the command line starts at the current directory, and a pattern at the workspace's top.
std::string pattern_to_reveal(const std::string& given, const ManifestRequest& request) {
  const std::string top = request.default_workspace.value_or(request.current_directory);
  const std::string path = normalise_path(join_path(request.current_directory, given));
  const bool is_path = given.starts_with("./") || given.starts_with("../") || (is_anchored(given) && mode_at(path));
  if (request.workspace || !is_path || given.starts_with('/') || !is_below(path, top)) return given;
  const std::string name(relative_to(path, top));
  return "./" + (mode_at(path) ? literal_pattern(name) : name);
}

// Any content counts here, so that one that has changed is refused later, and is not passed over.
void choose_workspaces_own(const Caller& caller, ManifestRequest& request) {
  const std::string path = workspaces_own(request);
  const auto mode = mode_at(path);
  if (!mode) return;
  if (const std::string state = find_state_directory(caller); !was_ever_trusted(state, path)) {
    // To go on without it would drop what it hides and forbids.
    if (S_ISREG(*mode) && has_trusted_content(state, path))
      fail(code::untrusted_manifest, printable(path),
           " was trusted in another folder, and its paths mean other files in this one. Run `remand trust ",
           printable_command({path}), "`, or pass -m none");
    request.notices.push_back(cat(printable(path),
                                  " is not trusted, so it is not used. Read it, then run `remand trust ",
                                  printable_command({path}), "`, or pass -m none"));
  } else if (S_ISREG(*mode)) {
    request.reference = path;
  } else {
    // A symlink could lead to the trusted manifest of another project.
    fail(code::untrusted_manifest, printable(path),
         " was trusted, and is no longer a plain file. Name a manifest with -m");
  }
}

void choose_manifests(const Arguments& arguments, const Caller& caller, ManifestRequest& request) {
  Strings named = arguments.values("--manifest");
  if (const auto variable = environment_value("REMAND_MANIFEST"); variable && named.empty()) named = {*variable};
  if (named.empty()) return choose_workspaces_own(caller, request);
  std::erase(named, "none");
  if (named.empty()) return;
  const std::string own = workspaces_own(request);
  const auto names_it = [&](const std::string& name) { return real_path(name) == own; };
  if (mode_at(own) && std::none_of(named.begin(), named.end(), names_it) &&
      was_ever_trusted(find_state_directory(caller), own))
    request.notices.push_back(cat("the manifest that you named takes the place of ", printable(own), "; add -m ",
                                  printable_command({own}), " to use both"));
  request.reference = named.front();
  request.further_references.assign(named.begin() + 1, named.end());
}

}  // namespace

std::vector<Option> with_manifest_options(std::vector<Option> options) {
  options.insert(
      options.begin(),
      {
          {"-m,--manifest", "FILE|PRESET",
           "A manifest, or none (default: $REMAND_MANIFEST, else a trusted remand.json)", true},
          {"--manifest-digest", "SHA256", "Accept a manifest file only with this content", true},
          {"-C", "DIR", "The workspace (default: the top of the repository, else the current directory)"},
          {"--cwd", "DIR", "Start commands there (default: the current directory, or the folder of -C)"},
          {"--image", "REF", "Run on this OCI image in place of the host's system"},
          {"--mount", "PATH[:MODE]", "Show a host path: ro (default), cow, scratch or write-through", true},
          {"--reveal", "GLOB", "Show a file of credentials as it is", true},
          {"--allow-host", "HOST[:PORT]", "Allow connections to a host, on ports 80 and 443 by default", true},
          publish_option,
          {"--secret", "NAME@HOST", "Let requests to a host use the caller's variable NAME, unseen", true},
          {"--env", "K[=V]", "Set a variable, or pass on the caller's", true},
          {"--timeout", "DURATION", "The wall budget, such as 30s"},
          {"--memory", "SIZE", "The memory budget, such as 1GiB"},
          {"--isolation", "namespaces|gvisor|microvm",
           "Run on the host's kernel (default), on gVisor's, or in a microVM"},
      });
  return options;
}

// A variable that was forgotten in a shell must not weaken a manifest.
void add_tier_of_environment(ManifestRequest& request) {
  const auto tier = environment_value("REMAND_ISOLATION");
  if (!tier) return;
  const bool is_emulated = *tier == "microvm-emulated";
  Json fragment = Json::object({{"isolation", is_emulated ? "microvm" : *tier}});
  if (is_emulated) fragment.set("microvm", Json::object({{"emulate", true}}));
  request.overrides.push_back({.flag = "REMAND_ISOLATION", .fragment = fragment, .only_strengthens = true});
}

Context context_from(const Arguments& arguments) {
  Context context;
  for (const auto& pair : arguments.values("--context")) {
    const auto equals = pair.find('=');
    // The text is not repeated, since it may be sensitive.
    if (equals == 0 || equals == std::string::npos || !is_utf8(pair))
      fail(code::usage, "--context takes K=V, in UTF-8");
    context[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return context;
}

void use_signing_key(const Arguments& arguments) {
  const auto path =
      arguments.has("--signing-key") ? arguments.value("--signing-key") : environment_value(signing_key_variable);
  if (!path) return;
  SigningKey::read(*path);
  ::setenv(signing_key_variable, real_path(*path).value_or(*path).c_str(), 1);
}

std::vector<Override> grants_from(const Arguments& arguments) {
  std::vector<Override> overrides;
  for (const auto& mount : arguments.values("--mount")) overrides.push_back({"--mount", mount_fragment(mount)});
  for (const auto& variable : arguments.values("--env")) overrides.push_back({"--env", environment_fragment(variable)});
  for (const auto& host : arguments.values("--allow-host")) overrides.push_back({"--allow-host", egress_grant(host)});
  for (const auto& ports : arguments.values("--publish")) overrides.push_back({"--publish", publish_fragment(ports)});
  for (const auto& secret : arguments.values("--secret"))
    overrides.push_back({.flag = "--secret", .fragment = secret_fragment(secret), .implies_egress = true});
  return overrides;
}

ManifestRequest manifest_request_from(const Arguments& arguments, const Caller& caller) {
  ManifestRequest request{.workspace = arguments.value("-C"),
                          .default_workspace = default_workspace(current_directory(), caller.home),
                          .current_directory = current_directory(),
                          .home = caller.home,
                          .directory = arguments.value("--cwd").value_or(""),
                          .default_budgets = default_budgets};
  choose_manifests(arguments, caller, request);
  auto& overrides = request.overrides = grants_from(arguments);
  for (const auto& pattern : arguments.values("--reveal"))
    overrides.push_back({"--reveal", Json::object({{"reveal", list_of(pattern_to_reveal(pattern, request))}})});
  if (const auto image = arguments.value("--image"))
    overrides.push_back({"--image", Json::object({{"image", *image}})});
  if (const auto timeout = arguments.value("--timeout"))
    overrides.push_back({"--timeout", budget_fragment("wall", *timeout)});
  if (const auto memory = arguments.value("--memory"))
    overrides.push_back({"--memory", budget_fragment("memory", *memory)});
  use_signing_key(arguments);
  if (const auto key = environment_value(signing_key_variable))
    overrides.push_back({"--signing-key", Json::object({{"hide", list_of(literal_pattern(*key))}})});
  add_tier_of_environment(request);
  if (const auto tier = arguments.value("--isolation"))
    overrides.push_back({"--isolation", Json::object({{"isolation", *tier}})});
  return request;
}

}  // namespace remand
