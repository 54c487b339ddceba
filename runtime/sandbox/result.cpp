#include "sandbox/result.hpp"

#include <csignal>

namespace remand {

Json describe_outcome(const CommandResult& result) {
  const auto& overrun = result.overrun;
  return Json::object({{"outcome", overrun         ? "over_budget"
                                   : result.signal ? "signalled"
                                                   : "exited"},
                       {"exit_code", result.exit_code()},
                       {"signal", overrun ? std::nullopt : result.signal},
                       {"budget", overrun ? Json(overrun->budget) : Json()}});
}

std::optional<std::string> explain_outcome(const CommandResult& result) {
  if (const auto& overrun = result.overrun) {
    const std::string_view flag = overrun->budget == "wall" ? ", or use --timeout" : "";
    return cat("over the ", overrun->budget, " budget: the limit is ", overrun->limit, " and the command reached ",
               overrun->used, ". Raise budgets.", overrun->budget, " in the manifest", flag);
  }
  if (result.signal == SIGSYS) return "ended by SIGSYS, which is the sandbox's answer to a 32-bit system call";
  return result.exec_error;
}

}  // namespace remand
