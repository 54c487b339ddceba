#include "remand_agent/tool_tokens.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/json_pointer.hpp"
#include "base/path.hpp"
#include "base/system/process.hpp"
#include "host/masks/hiding.hpp"
#include "host/masks/secret_values.hpp"
#include "manifest/values.hpp"
#include "remand_agent/http.hpp"

namespace remand {
namespace {

// Under this name a word is no secret just because it looks random, as the hash in a program's path does.
constexpr std::string_view neutral_name = "id";

bool is_secret_name(std::string_view name) { return holds_secret_value(cat(name, "=word")); }

// A path, the name of a variable, or a text that the agent fills in.
bool points_elsewhere(std::string_view value) {
  return value.starts_with('/') || value.starts_with('~') || value.starts_with('$') || value.starts_with("{env:") ||
         value.starts_with("{file:") || value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string::npos;
}

// Empty for an address that the agent has yet to fill in.
std::string server_of(const std::string& url) try { return parse_url(url, "").host; } catch (const Error&) {
  return "";
}

}  // namespace

struct ToolTokens::Token {
  // A JSON pointer.
  std::string key;
  std::string real;
  // For a text of which only a part is secret, such as an address with a password. The gateway cannot use those.
  std::string masked;
  // The variable that a program finds it in, or else the server that it is sent to.
  std::string variable;
  std::string url;
};

class ToolTokens::Finder {
 public:
  // What the objects around a value say of it.
  struct Context {
    bool describes_a_program = false;
    bool is_variable = false;
    std::string url;
  };

  void walk(const Json& value, const std::string& key, const std::string& name, Context context) {
    if (value.is(Json::Kind::string)) return judge(value.text(), key, name, context);
    const Strings& members = value.keys();
    context.is_variable = name == "env" || name == "environment";
    for (const char* member : {"url", "httpUrl"}) {
      if (const Json* url = context.is_variable ? nullptr : value.find(member)) context.url = url->text();
    }
    context.describes_a_program =
        context.describes_a_program || !context.url.empty() || value.find("command") != nullptr;
    // An argument goes by the option before it.
    std::string option;
    for (std::size_t at = 0; at < value.items().size(); ++at) {
      const Json& item = value.items()[at];
      if (members.empty()) walk(item, cat(key, '/', at), option, {context.describes_a_program});
      if (!members.empty()) walk(item, cat(key, '/', pointer_step(members[at])), members[at], context);
      option = item.text().starts_with("--") && !contains(item.text(), "=") ? item.text().substr(2) : "";
    }
  }

  std::vector<Token> tokens;

 private:
  void judge(const std::string& text, const std::string& key, const std::string& name, const Context& context) {
    const std::string value(without_scheme(text));
    if (!context.describes_a_program && !context.is_variable) return;
    const bool is_one_word = !contains(value, " ") && !contains(value, "://") && !points_elsewhere(value);
    if (value.size() < shortest_key) {
      // Too short to broker, and judged as in a dotenv file.
      const std::string label = cat(is_secret_name(name) ? name : std::string(neutral_name), '=');
      std::string masked = mask_secret_values(label + text).substr(label.size());
      if (masked != text && !points_elsewhere(value)) tokens.push_back({key, text, std::move(masked)});
    } else if (is_one_word && (is_secret_name(name) || (context.is_variable && holds_secret_value(value)))) {
      tokens.push_back({key, value, "", context.is_variable ? name : "", context.is_variable ? "" : context.url});
    } else if (!points_elsewhere(value) || contains(value, " ")) {
      std::string masked = mask_secret_values(cat(neutral_name, '=', text)).substr(neutral_name.size() + 1);
      if (masked != text) tokens.push_back({key, text, std::move(masked)});
    }
  }
};

void ToolTokens::take_from(const std::string& file, const Json& settings, const std::string& text) {
  const std::string source = host_.on_host(file);
  const std::string& workspace = host_.places().workspace;
  const HostPatterns revealed(given_.reveal, {{.source = {workspace}, .target = workspace}});
  if (revealed.covers(source, false) || revealed.covers(real_path_so_far(source), false)) return;
  Finder finder;
  finder.walk(settings, "", "", {});
  Strings unusable;
  for (Token& token : finder.tokens) {
    if (token.real.size() < shortest_key) {
      // It could be a part of any other text, so only a whole string is replaced.
      const bool is_literal = contains(text, cat('\'', token.real, '\''));
      token.real = is_literal ? cat('\'', token.real, '\'') : cat('"', inside_quotes(token.real), '"');
      token.masked = cat('"', inside_quotes(token.masked), '"');
    }
    const bool is_new = !logins_.masks.contains(token.real);
    if (is_new && token.masked.empty())
      logins_.mask(token.real, placeholders_.emplace_back("remand-" + sha256_hex(file + token.key).substr(0, 40)));
    if (is_new && !token.masked.empty()) logins_.mask(token.real, token.masked);
    if (!contains(text, token.real) && !contains(text, inside_quotes(token.real))) {
      fail(code::setup_failed, printable(source), " has a token at ", printable(token.key),
           " that is written with escapes, so it cannot be kept out of the sandbox. Write it without them");
    }
    const std::string& shown = logins_.masks.at(token.real);
    // The agent's own login is brokered already.
    if (token.masked.empty() && !contains(placeholders_, shown)) continue;
    if (!token.masked.empty() || !broker(file, token, shown)) unusable.push_back(printable(token.key));
  }
  if (unusable.empty()) return;
  notices_.push_back(cat("the tokens at ", join(unusable, ", "), " of ", printable(source),
                         " stay outside. --allow-host HOST makes a remote server's work, --secret NAME@HOST a "
                         "variable's, and --reveal FILE shows them as they are"));
}

bool ToolTokens::broker(const std::string& file, const Token& token, const std::string& placeholder) {
  Json secret = Json::object({{"name", cat("REMAND_TOKEN_", placeholder.substr(placeholder.size() - 8))},
                              {"from", Json::object({{"command", setting_reader(host_, file, token.key)}})},
                              {"placeholder", placeholder}});
  const auto& secrets = given_.network.secrets;
  const auto named = std::find_if(secrets.begin(), secrets.end(),
                                  [&](const Secret& any) { return any.name == token.variable && any.is_brokered(); });
  if (named != secrets.end()) {
    secrets_.push(named->scope.add_to(secret.set("hosts", named->hosts)));
    if (named->source == Secret::Source::env && !environment_value(named->place.c_str())) add_once(unset_, named->name);
    return true;
  }
  const std::string server = server_of(token.url);
  if (server.empty() || !given_.network.reaches(server)) return false;
  secrets_.push(secret.set("hosts", Strings{server}));
  return true;
}

}  // namespace remand
