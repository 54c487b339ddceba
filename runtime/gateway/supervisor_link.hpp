// The gateway's end of the conversation that plan/gateway_brief.hpp describes.
#pragma once

#include <map>

#include "gateway/loop.hpp"
#include "manifest/denial.hpp"

namespace remand {

class SupervisorLink {
 public:
  // `unread` is what came after the brief.
  SupervisorLink(Fd channel, std::string unread) : channel_(std::move(channel)), unread_(std::move(unread)) {}

  // Hands on every message but the answers. Throws when the supervisor is gone.
  Task<> listen(std::function<void(const Json&)> obey);

  void tell(std::string_view kind, Json fields);
  // Each returns once the record is in the log. So nothing happens unlogged, and a workload cannot
  // make records faster than they are written.
  Task<> announce(std::string_view type, Json record);
  // `origin` has the workload's port under "tcp" or "udp", if that is known.
  Task<> deny(const Denial& denial, Json origin = Json::object());
  Task<> report(std::string_view kind, Json fields);
  // Returns the answer.
  Task<Json> ask(std::string_view kind, Json fields);

  bool is_idle() const { return waiters_.empty() && unsent_.empty(); }

 private:
  Task<> send_all();

  Socket channel_;
  std::string unread_;
  std::string unsent_;
  std::map<std::int64_t, std::coroutine_handle<>> waiters_;
  std::int64_t last_ticket_ = 0;
  // For the waiter that is being resumed.
  Json answer_;
};

}  // namespace remand
