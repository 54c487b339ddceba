// What earlier surveys found, kept in the state directory. Whoever recalls something checks it against the host before
// use, so a record that is lost costs only time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/dir.hpp"

namespace remand {

// Differs once a file's content, or a folder's list of names, has changed.
struct HostStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  static HostStamp of(const Status& status);
  // False while a further change could leave the times as they are. `now_ns` is from before the status was taken.
  bool is_settled(std::int64_t now_ns) const;
  bool operator==(const HostStamp&) const = default;
};

// `question` holds all that the answer depends on, apart from the host's files.
std::optional<std::string> recall_survey(const std::string& state_directory, std::string_view question);
// Gives up without a word on a state directory that cannot take it. The oldest records make room.
void remember_survey(const std::string& state_directory, std::string_view question, std::string_view answer);
void forget_survey(const std::string& state_directory, std::string_view question);
void forget_surveys(const std::string& state_directory, std::uint64_t older_than_ms);

}  // namespace remand
