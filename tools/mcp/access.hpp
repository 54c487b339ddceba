// The model's wishes for more access, while they wait for the user. Nothing that the model sends can answer one.
#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "mcp/call.hpp"
#include "mcp/tools.hpp"
#include "referee/approvals.hpp"

namespace remand::mcp {

struct Wish {
  // For `remand grant`.
  std::string option;
  // "the host api.example.com".
  std::string target;
  // What a yes would mean, for the user alone: it may tell of the host's files.
  std::string consequence;
  std::string reason;
  std::string sandbox;

  bool asks_the_same(const Wish& other) const { return option == other.option && sandbox == other.sandbox; }
};

class AccessDesk {
 public:
  Reply ask(const Visit& visit, const Wish& wish);
  // Acts on the requests that were answered since the last call, and returns notes for the model.
  std::string settle(const Visit& visit);

 private:
  struct Offer {
    std::string state;
    Wish wish;
  };
  struct Pending {
    ApprovalRequest request;
    Wish wish;
  };

  // The client's answer to the question.
  Json ask_by_retry(Call& call, const Wish& wish);
  Reply leave_request(const Visit& visit, const Wish& wish);

  std::mutex lock_;
  std::deque<Offer> offers_;
  std::list<Pending> pending_;
};

inline constexpr std::string_view access_tool_name = "request_access";

}  // namespace remand::mcp
