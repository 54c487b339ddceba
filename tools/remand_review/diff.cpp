// `remand diff`.
#include <unistd.h>

#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "remand_review/subcommands.hpp"
#include "report/terminal_diff.hpp"
#include "review/patch.hpp"
#include "sandbox/ending.hpp"

namespace remand {
namespace {

void print_patch(const SealedChanges& sealed, const Arguments& arguments, BufferedWriter& out) {
  // Exact bytes are for files and pipes. A terminal would act on the workload's escape sequences.
  const bool is_terminal = ::isatty(standard_output.number()) != 0;
  const Strings notes =
      write_patch(sealed.set, sealed.changes, arguments.values("--allow-held"), [&](std::string_view piece) {
        if (!is_terminal) return out.write(piece);
        Strings lines;
        for (const auto line : split(piece, '\n')) lines.push_back(printable_line(line));
        out.write(join(lines, "\n"));
      });
  out.flush();
  for (const auto& note : notes) say(note);
}

int run_diff(const Arguments& arguments) {
  arguments.allow_one_of({"--stat", "--patch", "--json"});
  const DiffStyle style{wants_colour(arguments, standard_output), arguments.has("--stat")};
  const SandboxFolder folder = open_store().find(selector_from(arguments));
  const SealedChanges sealed = load_changes(folder);
  if (folder.read(ending_file_name)["outcome"].text() == "interrupted")
    say(cat("sandbox ", folder.id, " was interrupted; this is what it had written"));
  BufferedWriter out(standard_output, "to standard output");
  const Outline outline = make_outline(sealed.set, sealed.changes, sealed.histories, load_rules(),
                                       arguments.has("--all") ? Folding::off : Folding::on);
  if (arguments.has("--json")) {
    print_json(Json::object({{"version", 1}, {"id", folder.id}, {"digest", sealed.set.digest}})
                   .set("changes", to_json(sealed.set, sealed.changes))
                   .set("repositories", to_json(sealed.set, sealed.histories))
                   .set("folds", to_json(outline.folds)));
  } else if (arguments.has("--patch")) {
    print_patch(sealed, arguments, out);
  } else {
    DiffPrinter(sealed.set, style, out).print(outline, sealed.changes);
  }
  out.flush();
  return 0;
}

}  // namespace

CommandLine diff_line() {
  return {.operands = "[ID]",
          .most_operands = 1,
          .options = with_selection({{"--stat", "", "One line for each change"},
                                     {"--patch", "", "A patch for `git apply`"},
                                     json_option,
                                     {"--allow-held", "PATH|RULE", "Put these held changes in the patch", true},
                                     {"--all", "", "Fold nothing: show generated trees and git's data file by file"},
                                     colour_option}),
          .unsupported = {"--key", "--sarif", "--html", "--fail-on"},
          .example = "remand diff --patch | git apply",
          .run = run_diff};
}

}  // namespace remand
