#include <array>

#include "cli/dispatch.hpp"
#include "remand/subcommands.hpp"

int main(int argc, char** argv) {
  using namespace remand;
  constexpr std::array own{
      Subcommand{"run", run_line},         Subcommand{"audit", audit_line}, Subcommand{"ls", ls_line},
      Subcommand{"discard", discard_line}, Subcommand{"gc", gc_line},       Subcommand{"replay", replay_line},
      Subcommand{"explain", explain_line}, Subcommand{"trust", trust_line}, Subcommand{"doctor", doctor_line}};
  return dispatch(argc, argv, own);
}
