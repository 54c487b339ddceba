#include <array>

#include "batch/batch.hpp"
#include "cli/dispatch.hpp"
#include "remand_review/subcommands.hpp"

int main(int argc, char** argv) {
  using namespace remand;
  constexpr std::array own{Subcommand{"diff", diff_line},           Subcommand{"review", review_line},
                           Subcommand{"apply", apply_line},         Subcommand{"undo", undo_line},
                           Subcommand{"export", export_line},       Subcommand{"import", import_line},
                           Subcommand{"audit", verify_bundle_line}, Subcommand{"batch", batch_line}};
  return dispatch(argc, argv, own);
}
