#include <array>

#include "cli/dispatch.hpp"
#include "remand_review/subcommands.hpp"

int main(int argc, char** argv) {
  using namespace remand;
  constexpr std::array own{Subcommand{"diff", diff_line}};
  return dispatch(argc, argv, own);
}
