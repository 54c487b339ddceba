// One command in a sandbox, supervised from its launch to its end.
#pragma once

#include <optional>

#include "sandbox/interceptor.hpp"
#include "sandbox/relay.hpp"
#include "sandbox/result.hpp"
#include "sandbox/sandbox.hpp"

namespace remand {

class Command {
 public:
  // From here on, the signals that remand forwards no longer end remand itself.
  Command(Sandbox& sandbox, Strings argv, bool capture);

  // Returns when the command has exited or a budget has run out. What it started may still be running.
  void await_end();
  // Passes on the rest of the output and logs the exit.
  CommandResult finish(const JailUsage& reaped);

 private:
  int time_left_ms();
  void hear_init();
  void hear_fault(const Fault& fault);
  void hear_signal();
  void suspend(pid_t whom);
  void exceed(std::optional<Overrun> overrun);
  void check_output();

  Sandbox& sandbox_;
  Strings argv_;
  Fd signals_;
  Relay relay_;
  Watchdog watchdog_;
  std::optional<Interceptor> interceptor_;
  JobId job_ = 0;
  std::uint64_t started_ms_ = 0;
  bool has_ended_ = false;
  CommandResult result_;
};

}  // namespace remand
