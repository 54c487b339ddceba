#include "trees/follow/processes.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.hpp"

namespace remand {
namespace {

// Empty when the process has closed it or gone, which can happen between any two calls.
std::string target_of(const Dir& folder, const std::string& name) {
  std::array<char, PATH_MAX> text;
  const ssize_t length = ::readlinkat(folder.number(), name.c_str(), text.data(), text.size());
  // A longer path cannot be told, so it counts as that of a file without a name.
  if (length < 0) return errno == ENAMETOOLONG ? "/ (deleted)" : "";
  return {text.data(), static_cast<std::size_t>(length)};
}

// The mode of such a link is that in which the file was opened. Zero when it has been closed.
mode_t open_mode_of(const Dir& folder, const std::string& name) {
  Status status{};
  return ::fstatat(folder.number(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_mode : 0;
}

std::string_view without_zeros(std::string_view address) {
  return address.substr(std::min(address.find_first_not_of('0'), address.size() - 1));
}

// A line of "maps" is "START-END PERMISSIONS OFFSET DEVICE INODE PATH".
void add_mappings(const Dir& process, Survey survey, ProcessFiles& files) {
  const std::string maps = process.read("maps").value_or("");
  for (const auto line : split(maps, '\n')) {
    const std::size_t dash = line.find('-');
    const std::size_t space = line.find(' ');
    const std::size_t slash = line.find('/');
    if (slash == std::string_view::npos) continue;
    if (survey == Survey::everything) files.in_use.emplace(line.substr(slash));
    // Whatever it permits now, since mprotect can change that at any time.
    if (line.at(space + 4) != 's') continue;
    const std::string link = cat("map_files/", without_zeros(line.substr(0, dash)), '-',
                                 without_zeros(line.substr(dash + 1, space - dash - 1)));
    if ((open_mode_of(process, link) & S_IWUSR) != 0) files.mapped.insert(target_of(process, link));
  }
}

// Each watch has a line "inotify wd:1 ino:9e7e sdev:800013 ...".
void add_watches(std::string_view text, ProcessFiles& files) {
  constexpr std::string_view key = " ino:";
  for (auto line : split(text, '\n')) {
    if (!line.starts_with("inotify") || !contains(line, key)) continue;
    line.remove_prefix(line.find(key) + key.size());
    if (const auto inode = parse_number(line.substr(0, line.find(' ')), 16)) files.watched_inodes.insert(*inode);
  }
}

void add_if_folder(const Dir& descriptors, const std::string& name, ProcessFiles& files) {
  if (Status file{}; ::fstatat(descriptors.number(), name.c_str(), &file, 0) == 0 && S_ISDIR(file.st_mode))
    files.open_folders.insert(file.st_ino);
}

void add_descriptors(const Dir& process, Survey survey, ProcessFiles& files) {
  const Dir descriptors = process.try_child("fd");
  for (const auto& entry : descriptors.list()) {
    const std::string target = target_of(descriptors, entry.name);
    const mode_t mode = target.starts_with('/') ? open_mode_of(descriptors, entry.name) : 0;
    if ((mode & S_IWUSR) != 0) files.written.insert(target);
    if (survey != Survey::everything) continue;
    if (target.starts_with('/')) files.in_use.insert(target);
    // A descriptor with O_PATH is not readable, and has no listing.
    if ((mode & S_IRUSR) != 0) add_if_folder(descriptors, entry.name, files);
    if (target == "anon_inode:inotify") add_watches(process.read("fdinfo/" + entry.name).value_or(""), files);
  }
  if (survey == Survey::everything) files.in_use.insert(target_of(process, "cwd"));
}

}  // namespace

ProcessFiles survey_processes(const Dir& proc, Survey survey) {
  ProcessFiles files;
  for (const auto& entry : proc.list()) {
    // Init has nothing of the workload's open.
    const Dir process = parse_number(entry.name).value_or(1) != 1 ? proc.try_child(entry.name) : Dir();
    if (!process) continue;
    try {
      add_mappings(process, survey, files);
      add_descriptors(process, survey, files);
    } catch (const Error&) {
      continue;
    }
  }
  return files;
}

}  // namespace remand
