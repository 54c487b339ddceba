#include "host/remembered.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"

namespace remand {
namespace {

constexpr std::size_t most_surveys = 128;
constexpr std::uint64_t most_survey_bytes = 256 * mebibyte;

std::string surveys_folder(const std::string& state_directory) { return join_path(state_directory, "surveys"); }

// A folder that somebody else filled must not say where the credentials are.
Dir open_surveys(const std::string& state_directory) {
  Dir folder = Dir::try_open(surveys_folder(state_directory));
  return folder && folder.status().st_uid == ::geteuid() ? std::move(folder) : Dir();
}

// With the format's version. A record is not synced, so a power loss can leave a part of one.
std::string survey_heading(std::string_view answer) {
  return cat("remand-survey 1 ", std::hash<std::string_view>()(answer), '\n');
}

void prune_surveys(const Dir& folder, std::int64_t written_before_ns) {
  struct Record {
    std::int64_t written_ns;
    std::uint64_t bytes;
    std::string name;
  };
  std::vector<Record> records;
  for (auto& entry : folder.list()) {
    if (const auto status = folder.status_of(entry.name))
      records.push_back({to_nanoseconds(status->st_mtim), static_cast<std::uint64_t>(status->st_size), entry.name});
  }
  std::sort(records.begin(), records.end(), [](const auto& a, const auto& b) { return a.written_ns > b.written_ns; });
  std::uint64_t bytes = 0;
  std::size_t count = 0;
  for (const Record& record : records) {
    bytes += record.bytes;
    if (++count > most_surveys || bytes > most_survey_bytes || record.written_ns <= written_before_ns)
      ::unlinkat(folder.number(), record.name.c_str(), 0);
  }
}

}  // namespace

HostStamp HostStamp::of(const Status& status) {
  return {status.st_dev, status.st_ino, to_nanoseconds(status.st_mtim), to_nanoseconds(status.st_ctim)};
}

bool HostStamp::is_settled(std::int64_t now_ns) const {
  constexpr std::int64_t second_ns = 1'000'000'000;
  // The kernel's clock for files moves once a tick, at most 10 ms. FAT's moves every two seconds.
  return changed_ns + (changed_ns % second_ns == 0 ? 3 * second_ns : second_ns / 40) < now_ns;
}

std::optional<std::string> recall_survey(const std::string& state_directory, std::string_view question) {
  const Dir folder = open_surveys(state_directory);
  auto record = folder ? folder.read(sha256_hex(question), most_survey_bytes) : std::nullopt;
  if (!record) return std::nullopt;
  const std::size_t start = record->find('\n') + 1;
  if (!record->starts_with(survey_heading(std::string_view(*record).substr(start)))) return std::nullopt;
  record->erase(0, start);
  return record;
}

void remember_survey(const std::string& state_directory, std::string_view question, std::string_view answer) try {
  if (answer.size() > most_survey_bytes / 2) return;
  Dir::create(surveys_folder(state_directory), 0700);
  const Dir folder = open_surveys(state_directory);
  if (!folder) return;
  const std::string name = sha256_hex(question);
  const bool is_new = !folder.status_of(name);
  // Replacing a file makes ext4 write the new one out at once.
  ::unlinkat(folder.number(), name.c_str(), 0);
  folder.replace(name, cat(survey_heading(answer), answer));
  if (is_new || answer.size() > most_survey_bytes / most_surveys) prune_surveys(folder, 0);
} catch (const Error&) {
  // The launch itself reports a state directory that is full or closed.
}

void forget_survey(const std::string& state_directory, std::string_view question) {
  if (const Dir folder = open_surveys(state_directory)) ::unlinkat(folder.number(), sha256_hex(question).c_str(), 0);
}

void forget_surveys(const std::string& state_directory, std::uint64_t older_than_ms) {
  const auto now_ms = static_cast<std::uint64_t>(wall_clock_ns() / 1'000'000) + 1;
  prune_surveys(open_surveys(state_directory), static_cast<std::int64_t>(left_of(now_ms, older_than_ms)) * 1'000'000);
}

}  // namespace remand
