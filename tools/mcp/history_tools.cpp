// diff, checkpoint and rewind.
#include "mcp/session.hpp"
#include "mcp/tools.hpp"

namespace remand::mcp {
namespace {

using Type = Parameter::Type;

Strings name_in(const Json& arguments) {
  return arguments.find("name") != nullptr ? Strings{arguments["name"].text()} : Strings();
}

Reply diff(const Visit& visit, const Json& arguments) {
  Strings options{"--color=never"};
  if (arguments["stat"].boolean()) options.emplace_back("--stat");
  if (arguments["all"].boolean()) options.emplace_back("--all");
  const std::uint64_t offset = arguments["offset"].integer();
  Transcript text(offset);
  visit
      .run({.words = visit.words("diff", options),
            .take = [&](std::string_view bytes) { return text.add(bytes), true; }})
      .require_success();
  return {offset == 0 ? text.excerpt("diff again with") : text.page(offset, "diff again with")};
}

Reply checkpoint(const Visit& visit, const Json& arguments) {
  const Strings name = name_in(arguments);
  const Json event = visit.ask({.words = visit.labelled("checkpoint", {}, name)});
  return {cat("The files as they are now are checkpoint ", event["checkpoint"].integer(),
              name.empty() ? "" : cat(", called ", printable(name[0])), '.')};
}

Reply rewind(const Visit& visit, const Json& arguments) {
  const Json event = visit.ask({.words = visit.labelled("rewind", {}, name_in(arguments))});
  const std::int64_t changes = event["changes"].integer();
  std::string text =
      cat("Rewound to checkpoint ", event["restores"].integer(), ": ", counted(changes, "path"), " changed.");
  if (changes != 0) append(text, " To take this back, rewind to ", event["checkpoint"].integer() - 1, '.');
  for (const Json& process : event["stopped"].items()) append(text, " Killed pid ", process["pid"].integer(), '.');
  return {text};
}

}  // namespace

std::vector<Tool> history_tools() {
  return {
      {"diff",
       "Show the changes that wait for the user's review, and which of them are held or flagged. Only the user can "
       "apply them.",
       {{"stat", Type::flag, "One line for each file."},
        {"all", Type::flag, "Also show generated trees and git's data, file by file."},
        {"offset", Type::count, "Start at this byte of the diff, which an earlier answer named."}},
       Tool::Effect::reads,
       diff},
      {"checkpoint",
       "Mark the sandbox's files as they are now, to rewind to them later. Each step that changes files also gets a "
       "numbered checkpoint by itself.",
       {{"name", Type::word, "A name for it, which is not a number."}},
       Tool::Effect::adds,
       checkpoint},
      {"rewind",
       "Take the sandbox's files back to a checkpoint, and kill its processes. What was sent over the network, or "
       "written to a place where changes take effect at once, stays done.",
       {{"name", Type::word,
         "A checkpoint's name or number; 0 is the start. Default: undo the last step that changed files."}},
       Tool::Effect::changes,
       rewind},
  };
}

}  // namespace remand::mcp
