#include "cli/dispatch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/process.hpp"
#include "cli/output.hpp"
#include "sandbox/result.hpp"

namespace remand {
namespace {

struct Listing {
  std::string_view name;
  std::string_view summary;
};

constexpr std::array listings{
    Listing{"run", "Run one task in a sandbox, and hold what it wrote for review"},
    Listing{"diff", "Show what a sandbox would change"},
    Listing{"audit", "Show a sandbox's audit log, or verify its chain"},
    Listing{"ls", "List the sandboxes"},
    Listing{"discard", "Delete a sandbox with its changes and its log"},
    Listing{"explain", "Say what a manifest grants on this host"},
    Listing{"trust", "Vouch for a manifest that lies inside a workspace"},
    Listing{"doctor", "Try each kernel feature, and say what protection this host gives"},
};

void print_help() {
  std::vector<Strings> rows;
  for (const auto& [name, summary] : listings) rows.push_back({cat("  ", name), std::string(summary)});
  print(
      cat("remand runs commands in a sandbox, and holds what they wrote until you have reviewed it.\n\n"
          "Usage: remand COMMAND [OPTIONS]\n\n",
          format_table(rows), "\n`remand COMMAND --help` gives the options and an example.\n"));
}

// A closed stream's number would go to the next file opened, and the command's output with it.
void fill_closed_streams() {
  for (int stream = 0; stream < 3; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != stream) ::_exit(exit_failed);
  }
}

// Loading libgit2 takes longer than starting a sandbox, so what needs it is a program of its own.
[[noreturn]] void hand_over_to_helper(char** argv) {
  const std::string self = real_path("/proc/self/exe").value_or("");
  const std::string helper = join_path(parent_of(self), "remand-review");
  if (helper != self) ::execv(helper.c_str(), argv);
  fail_errno("cannot run ", printable(helper), ", which belongs beside remand");
}

int run_subcommand(const Strings& words, char** argv, std::span<const Subcommand> own) {
  if (words.empty()) fail(code::usage, "no command given; see `remand --help`");
  const std::string& name = words[0];
  if (name == "--help" || name == "-h" || name == "help") return print_help(), 0;
  if (name == "--version") return print("remand " REMAND_VERSION "\n"), 0;

  const auto* listing =
      std::find_if(listings.begin(), listings.end(), [&](const auto& known) { return known.name == name; });
  if (listing == listings.end()) {
    Strings names;
    for (const auto& known : listings) names.emplace_back(known.name);
    fail(code::usage, "unknown command \"", printable(name), "\"; the nearest is \"", nearest(name, names),
         "\". See `remand --help`");
  }
  const auto subcommand = std::find_if(own.begin(), own.end(), [&](const auto& known) { return known.name == name; });
  if (subcommand == own.end()) hand_over_to_helper(argv);
  const CommandLine line = subcommand->describe();
  const auto arguments = parse_arguments(name, listing->summary, line, {words.begin() + 1, words.end()});
  return arguments ? line.run(*arguments) : 0;
}

int report(const Error& error, const Strings& words) {
  say(error.what());
  const auto own_words_end = std::find(words.begin(), words.end(), "--");
  if (std::find(words.begin(), own_words_end, "--json") != own_words_end)
    try_write_all(standard_output, describe_failure(error).dump() + '\n');
  return exit_failed;
}

}  // namespace

int dispatch(int argc, char** argv, std::span<const Subcommand> own) {
  fill_closed_streams();
  // A caller that ignores this passes that on, and no child could then be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  const Strings words(argv + std::min(argc, 1), argv + argc);
  try {
    return run_subcommand(words, argv, own);
  } catch (const Error& error) {
    return report(error, words);
  } catch (const std::exception& error) {
    return report(Error(code::system, error.what()), words);
  }
}

}  // namespace remand
