// A sandbox's secrets, from their fetching to their revocation.
#pragma once

#include "audit/log.hpp"
#include "base/scrubber.hpp"
#include "review/change.hpp"
#include "sandbox/secret_source.hpp"

namespace remand {

class Secrets {
 public:
  // What goes wrong later, and stops nothing, is added to `notices`.
  Secrets(SecretHolder holder, AuditLog& audit, Strings& notices);
  Secrets(const Secrets&) = delete;
  ~Secrets();

  // Only once init has been cloned, or it would have a copy. Throws when the source is missing. Returns
  // the variable that the command gets: a placeholder, or what was chosen to be delivered.
  std::string issue(const Secret& secret, FdView sandbox_root);

  // Call `renew` when one of these is readable. It is true when a value has changed.
  std::vector<FdView> sources() const;
  bool renew();
  // For the gateway: the messages that tell it how things stand.
  std::vector<Json> messages() const;
  // No brokered secret works after this.
  void withdraw(std::string_view reason);
  // Runs each `revoke` command, once.
  void revoke();

  // With each value replaced, in every string at any depth.
  Json redacted(const Json& json) const;
  // The entries that hold a delivered value.
  Findings find_in(const ChangeSet& set) const;

 private:
  struct Issued {
    const Secret* secret;
    std::string placeholder;
    // The newest is last.
    Strings values;
    std::optional<std::uint64_t> expires_ms;
    std::optional<std::uint64_t> renew_at_ms;
    std::unique_ptr<SecretCommand> renewal;
    std::uint64_t renewal_started_ms = 0;
  };

  void adopt(Issued& issued, std::string value, std::uint64_t asked_at_ms, std::string_view event);
  bool advance_renewal(Issued& issued);
  void set_timer();
  void log(const Secret& secret, std::string_view event, const Json& more = Json::object());
  void complain(const Secret& secret, std::string_view act, const std::exception& error);

  SecretHolder holder_;
  AuditLog& audit_;
  Strings& notices_;
  std::vector<Issued> issued_;
  Disguises redactions_;
  Fd timer_;
  bool is_withdrawn_ = false;
  bool is_revoked_ = false;
};

}  // namespace remand
