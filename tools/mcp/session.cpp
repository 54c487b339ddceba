#include "mcp/session.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "cli/output.hpp"

namespace remand::mcp {
namespace {

constexpr std::size_t most_cut_output_bytes = 32 * mebibyte;
constexpr std::size_t longest_answer = 32 * mebibyte;

}  // namespace

void CutOutputs::keep(Entry entry) {
  const std::lock_guard lock(lock_);
  entries_.push_front(std::make_shared<const Entry>(std::move(entry)));
  std::size_t bytes = 0;
  for (const auto& kept : entries_) bytes += kept->output.kept_bytes();
  for (; bytes > most_cut_output_bytes; entries_.pop_back()) bytes -= entries_.back()->output.kept_bytes();
}

std::shared_ptr<const CutOutputs::Entry> CutOutputs::find(std::int64_t pid) const {
  const std::lock_guard lock(lock_);
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const auto& kept) { return kept->pid == pid; });
  return found == entries_.end() ? nullptr : *found;
}

void CutOutputs::clear() {
  const std::lock_guard lock(lock_);
  entries_.clear();
}

Session::Session(Settings settings, Store store)
    : settings_(std::move(settings)), store_(std::move(store)), key_(settings_.key.value_or("mcp-" + random_hex(6))) {}

// Asking first, and not trying again after a failure, means that no command can run twice.
Visit::Visit(Session& session, Call& call) : session_(session), call_(call) {
  const std::lock_guard lock(session.starting_);
  if (connect()) return;
  start();
  if (!connect()) fail(code::stopped, "the sandbox stopped as soon as it had started");
}

bool Visit::connect() {
  folder_.reset();
  if (auto folder = session_.id_.empty() ? std::nullopt : session_.store_.open(session_.id_))
    folder_.emplace(std::move(*folder));
  if (folder_) presence_ = connect_to_supervisor(folder_->dir);
  return static_cast<bool>(presence_);
}

void Visit::start() {
  const Settings& settings = session_.settings_;
  const Strings naming{"--key=" + session_.key_, "--owner", settings.owner};
  const auto named = [&](const char* subcommand, const Strings& options) {
    Strings line{subcommand};
    for (const Strings* part : {&naming, &settings.labels, &options})
      line.insert(line.end(), part->begin(), part->end());
    return line;
  };
  if (!settings.key && !session_.stopper_) session_.stopper_.emplace(settings.program, named("stop", {}));
  Strings words = named("start", settings.start_options);
  // A new server is the user's doing, and a further call the model's.
  if (!session_.id_.empty()) words.emplace_back("--unless-tripped");
  const Json started = ask({.words = std::move(words), .is_cancellable = false});
  for (const auto& notice : started["notices"].texts()) say("warning: " + notice);
  const std::string& outcome = started["outcome"].text();
  const std::string earlier = std::exchange(session_.id_, started["id"].text());
  say(cat(outcome, " sandbox ", session_.id_, "  |  to review it: remand diff ", session_.id_));
  if (outcome != "connected") session_.cut_outputs_.clear();
  if (outcome == "recovered")
    news_ = "the sandbox had stopped: its files are as they were, but its processes and later grants are gone";
  if (outcome == "created" && !earlier.empty())
    news_ = "the user discarded the sandbox with its changes; this is a new one";
}

Strings Visit::words(std::string_view subcommand, Strings options, const Strings& operands) const {
  Strings line;
  for (const auto word : remand::words(subcommand)) line.emplace_back(word);
  line.insert(line.end(), {"--id", folder_->id, "--owner", session_.settings_.owner});
  if (!operands.empty()) options.emplace_back("--");
  line.insert(line.end(), options.begin(), options.end());
  line.insert(line.end(), operands.begin(), operands.end());
  return line;
}

Strings Visit::labelled(std::string_view subcommand, Strings options, const Strings& operands) const {
  const Strings& labels = session_.settings_.labels;
  options.insert(options.end(), labels.begin(), labels.end());
  options.push_back("--label=mcp_tool=" + call_.params()["name"].text());
  return words(subcommand, std::move(options), operands);
}

Exit Visit::run(const Invocation& invocation) const { return invoke(session_.settings_.program, invocation, call_); }

Json Visit::ask(Invocation invocation) const {
  std::string answer;
  invocation.words.insert(invocation.words.begin() + 1, "--json");
  invocation.take = [&](std::string_view bytes) {
    if (answer.size() > longest_answer) fail(code::usage, "the answer is too large; ask for less");
    answer += bytes;
    return true;
  };
  run(invocation).require_success();
  return Json::parse(answer, "remand's answer", code::system);
}

}  // namespace remand::mcp
