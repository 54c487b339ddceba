#include <array>

#include "cli/dispatch.hpp"
#include "remand/subcommands.hpp"

int main(int argc, char** argv) {
  using namespace remand;
  constexpr std::array own{Subcommand{"run", run_line},
                           Subcommand{"mcp", mcp_line},
                           Subcommand{"start", start_line},
                           Subcommand{"exec", exec_line},
                           Subcommand{"ps", ps_line},
                           Subcommand{"output", output_line},
                           Subcommand{"input", input_line},
                           Subcommand{"kill", kill_line},
                           Subcommand{"fs", fs_line},
                           Subcommand{"log", log_line},
                           Subcommand{"checkpoint", checkpoint_line},
                           Subcommand{"rewind", rewind_line},
                           Subcommand{"clone", clone_line},
                           Subcommand{"refresh", refresh_line},
                           Subcommand{"stop", stop_line},
                           Subcommand{"audit", audit_line},
                           Subcommand{"ls", ls_line},
                           Subcommand{"discard", discard_line},
                           Subcommand{"gc", gc_line},
                           Subcommand{"replay", replay_line},
                           Subcommand{"explain", explain_line},
                           Subcommand{"trust", trust_line},
                           Subcommand{"policy", policy_line},
                           Subcommand{"approvals", approvals_line},
                           Subcommand{"approve", approve_line},
                           Subcommand{"refuse", refuse_line},
                           Subcommand{"grant", grant_line},
                           Subcommand{"why", why_line},
                           Subcommand{"init", init_line},
                           Subcommand{"doctor", doctor_line}};
  return dispatch(argc, argv, own);
}
