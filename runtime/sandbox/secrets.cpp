#include "sandbox/secrets.hpp"

#include <linux/openat2.h>
#include <sys/timerfd.h>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "manifest/values.hpp"
#include "plan/gateway_brief.hpp"
#include "plan/network_plan.hpp"

namespace remand {
namespace {

// As long as the value, so that it can take the value's place in a response without changing a length.
std::string make_placeholder(std::size_t value_size) {
  constexpr std::size_t shortest = 27;
  std::string placeholder = "remand_";
  while (placeholder.size() < std::max(value_size, shortest)) placeholder += random_hex(16);
  placeholder.resize(std::max(value_size, shortest));
  return placeholder;
}

bool content_shows(const ChangeSet& set, const Content& content, const Disguises& disguises) {
  std::size_t overlap = 0;
  for (const auto& disguise : disguises) overlap = std::max(overlap, disguise.value.size());
  std::string window;
  bool is_found = false;
  set.contents.read_pieces(content, [&](std::uint64_t, std::string_view piece) {
    window.erase(0, window.size() - std::min(window.size(), overlap));
    is_found = is_found || shows_any(window += piece, disguises);
  });
  return is_found;
}

}  // namespace

Secrets::Secrets(SecretHolder holder, AuditLog& audit, Strings& notices)
    : holder_(std::move(holder)), audit_(audit), notices_(notices) {}

Secrets::~Secrets() {
  try {
    revoke();
  } catch (const std::exception&) {
    // Only the log can have failed, and that error is on its way to the caller already.
    return;
  }
}

void Secrets::log(const Secret& secret, std::string_view event, const Json& more) {
  Json record = Json::object({{"event", event}, {"name", secret.name}});
  if (!secret.identity.empty()) record.set("identity", secret.identity);
  audit_.record("secret", record.merge(more));
}

void Secrets::complain(const Secret& secret, std::string_view act, const std::exception& error) {
  add_once(notices_, cat("cannot ", act, " the secret ", secret.name, ": ", error.what()));
  log(secret, cat(act, "_failed"), Json::object({{"error", error.what()}}));
}

std::string Secrets::issue(const Secret& secret, FdView sandbox_root) {
  const std::uint64_t asked_at_ms = boot_clock_ms();
  std::string value;
  try {
    value = fetch_value(secret, holder_);
  } catch (const Error& error) {
    fail(code::setup_failed, secret.origin, ": cannot get the secret ", secret.name, ": ", error.what());
  }
  Issued& issued = issued_.emplace_back(Issued{&secret, make_placeholder(value.size())});
  adopt(issued, value, asked_at_ms, "issued");
  set_timer();
  if (secret.delivery != Secret::Delivery::file)
    return cat(secret.name, '=', secret.is_brokered() ? issued.placeholder : value);
  const std::string path = join_path(secrets_folder, secret.name);
  const Fd file = open_resolved(sandbox_root, path.c_str(), O_WRONLY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
  if (!file || !try_write_all(file, value)) fail_errno("cannot deliver the secret ", secret.name);
  return cat(secret.name, "_FILE=", path);
}

// The token's own life began at some time after it was asked for.
void Secrets::adopt(Issued& issued, std::string value, std::uint64_t asked_at_ms, std::string_view event) {
  const Secret& secret = *issued.secret;
  const std::string mark = cat("[secret ", secret.name, ']');
  Disguises spellings = disguises_for(trim(value), mark);
  // A host name is logged in lower case.
  spellings.push_back({lowercase(trim(value))});
  for (const auto& spelling : spellings) {
    audit_.redact(spelling.value, mark);
    redactions_.push_back({spelling.value, mark});
  }
  issued.values.push_back(std::move(value));
  Json record = Json::object({{"delivery", secret.is_brokered() ? "brokered" : "raw"}});
  if (secret.ttl_ms) {
    issued.expires_ms = asked_at_ms + *secret.ttl_ms;
    if (secret.renews) issued.renew_at_ms = asked_at_ms + *secret.ttl_ms * 2 / 3;
    record.set("ttl", format_duration(*secret.ttl_ms));
  }
  log(secret, event, record);
}

void Secrets::set_timer() {
  std::uint64_t next_ms = UINT64_MAX;
  for (const auto& issued : issued_) next_ms = std::min(next_ms, issued.renew_at_ms.value_or(UINT64_MAX));
  if (next_ms == UINT64_MAX) return timer_.close();
  if (!timer_) timer_ = Fd(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  const itimerspec when{
      .it_value = {static_cast<time_t>(next_ms / 1000), static_cast<long>(next_ms % 1000 * 1'000'000)}};
  if (::timerfd_settime(timer_.number(), TFD_TIMER_ABSTIME, &when, nullptr) != 0) fail_errno("cannot set a timer");
}

std::vector<FdView> Secrets::sources() const {
  std::vector<FdView> all;
  if (!timer_) return all;
  all.push_back(timer_);
  for (const auto& issued : issued_) {
    if (issued.renewal) all.push_back(issued.renewal->exit());
  }
  return all;
}

// The command is never waited for here, since the budgets are watched by this same thread. While it
// runs, `renew_at_ms` is when to give up on it.
bool Secrets::advance_renewal(Issued& issued) {
  constexpr std::uint64_t shortest_pause_ms = 1000;
  const std::uint64_t now_ms = boot_clock_ms();
  const bool is_due = now_ms >= issued.renew_at_ms.value_or(UINT64_MAX);
  const Secret& secret = *issued.secret;
  try {
    if (issued.renewal && (is_due || is_readable(issued.renewal->exit()))) {
      const auto command = std::move(issued.renewal);
      issued.renew_at_ms.reset();
      adopt(issued, checked_value(secret, command->output(0)), issued.renewal_started_ms, "renewed");
      return true;
    }
    if (!is_due) return false;
    issued.renewal = std::make_unique<SecretCommand>(secret, secret.mint, holder_);
    issued.renewal_started_ms = now_ms;
    issued.renew_at_ms = now_ms + secret_command_patience_ms;
  } catch (const Error& error) {
    issued.renew_at_ms = now_ms + std::max(secret.ttl_ms.value_or(0) / 10, shortest_pause_ms);
    complain(secret, "renew", error);
  }
  return false;
}

bool Secrets::renew() {
  if (!timer_) return false;
  bool has_changed = false;
  for (auto& issued : issued_) has_changed = advance_renewal(issued) || has_changed;
  set_timer();
  return has_changed;
}

std::vector<Json> Secrets::messages() const {
  std::vector<Json> all;
  for (const auto& issued : issued_) {
    if (!issued.secret->is_brokered()) continue;
    all.push_back(Json::object({{"kind", "secret"},
                                {"name", issued.secret->name},
                                {"placeholder", issued.placeholder},
                                {"expires_ms", issued.expires_ms}})
                      .set_bytes("value", issued.values.back()));
  }
  if (is_withdrawn_) all.push_back(Json::object({{"kind", "withdraw"}}));
  return all;
}

void Secrets::withdraw(std::string_view reason) {
  if (std::exchange(is_withdrawn_, true)) return;
  timer_.close();
  for (auto& issued : issued_) {
    if (issued.secret->is_brokered()) log(*issued.secret, "withdrawn", Json::object({{"reason", reason}}));
  }
}

void Secrets::revoke() {
  constexpr int patience_with_renewal_ms = 2000;
  if (std::exchange(is_revoked_, true)) return;
  for (auto& issued : issued_) {
    const Secret& secret = *issued.secret;
    if (secret.revoke.argv.empty()) continue;
    // A token that is being minted would otherwise outlive the sandbox.
    if (issued.renewal) {
      issued.renew_at_ms = is_readable(issued.renewal->exit(), patience_with_renewal_ms) ? UINT64_MAX : 0;
      advance_renewal(issued);
    }
    for (const auto& value : issued.values) {
      try {
        SecretCommand(secret, secret.revoke, holder_, value).output(secret_command_patience_ms);
      } catch (const Error& error) {
        complain(secret, "revoke", error);
        continue;
      }
      log(secret, "revoked");
    }
  }
}

Json Secrets::redacted(const Json& json) const {
  if (json.is(Json::Kind::string)) {
    std::string text = json.text();
    scrub(text, redactions_);
    return text;
  }
  if (json.items().empty()) return json;
  Json copy = json.is(Json::Kind::array) ? Json::array() : Json::object();
  for (std::size_t at = 0; at < json.items().size(); ++at) {
    Json item = redacted(json.items()[at]);
    json.is(Json::Kind::array) ? copy.push(std::move(item)) : copy.set(json.keys()[at], std::move(item));
  }
  return copy;
}

Findings Secrets::find_in(const ChangeSet& set) const {
  Findings findings;
  for (const auto& issued : issued_) {
    if (issued.secret->is_brokered()) continue;
    const Disguises disguises = disguises_for(trim(issued.values.back()), issued.placeholder);
    for (std::size_t at = 0; at < set.entries.size(); ++at) {
      const Entry& entry = set.entries[at];
      if (entry.after.exists() && (shows_any(entry.path, disguises) ||
                                   (entry.after.has_content() && content_shows(set, entry.after.content, disguises)))) {
        findings.push_back({at, "secret", cat("it holds the value of the secret ", issued.secret->name)});
      }
    }
  }
  return findings;
}

}  // namespace remand
