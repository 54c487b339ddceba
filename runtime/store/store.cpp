#include "store/store.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "store/agent_mark.hpp"
#include "trees/events.hpp"

namespace remand {
namespace {

constexpr std::string_view sandboxes_folder = "sandboxes";
constexpr std::string_view workspaces_folder = "workspaces";

// A state directory that somebody made beforehand is closed too, unless it also holds other things.
void make_private(const std::string& path) {
  const Dir state = Dir::create(path, 0700);
  const bool is_ours_alone = std::ranges::all_of(
      state.list(3), [](const DirEntry& entry) { return entry.name == "trusted" || entry.name == "surveys"; });
  if (is_ours_alone && (state.status().st_mode & S_ISVTX) == 0) ::fchmod(state.number(), 0700);
}

// keys/KEY/OWNER, both as digests, holds the id.
std::string key_folder(const std::string& state, const std::string& key) {
  return cat(state, "/keys/", sha256_hex(key));
}

// One whose record is damaged has no known owner, and answers to its whole id, so that it can be discarded.
bool answers_to(const SandboxFolder& folder, const std::string& name, const std::string& owner) try {
  return folder.record().owner == owner;
} catch (const Error& error) {
  if (error.code() != code::damaged || name != folder.id) throw;
  return true;
}

}  // namespace

Json SandboxFolder::read(const char* name) const {
  const auto text = dir.read(name);
  if (!text) return {};
  Json content;
  try {
    content = Json::parse(*text, join_path(path, name), code::damaged);
  } catch (const Error& error) {
    fail(code::damaged, error.what(), "; `remand discard --id ", id, "` removes the sandbox");
  }
  if (content["version"].integer() > state_format_version)
    fail(code::unsupported, "sandbox ", id, " was made by a newer remand");
  return content;
}

void SandboxFolder::write(const char* name, Json content) const {
  dir.replace(name, content.set("version", state_format_version).dump() + '\n');
}

void SandboxFolder::save(const Ledger& ledger) const {
  dir.replace_durably(ledger_file_name, Json(ledger).set("version", state_format_version).dump() + '\n');
}

bool SandboxFolder::has_history() const {
  return dir.try_child(history_folder_name).status_of(events_file_name).has_value();
}

bool SandboxFolder::try_lock() const {
  for (int attempt = 0; attempt < 20; ++attempt) {
    if (::flock(dir.number(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) fail_errno("cannot lock ", printable(path));
    ::usleep(5000);
  }
  return false;
}

void SandboxFolder::lock() const {
  if (TEMP_FAILURE_RETRY(::flock(dir.number(), LOCK_EX)) != 0) fail_errno("cannot lock ", printable(path));
}

void SandboxFolder::unlock() const {
  leased_lock.clear();
  lease = {};
  ::flock(dir.number(), LOCK_UN);
}

bool SandboxFolder::is_locked_by_another() const {
  const Dir again = dir.child("");
  return ::flock(again.number(), LOCK_SH | LOCK_NB) != 0;
}

std::string Store::folder_path(std::string_view id) const {
  return cat(sandboxes_home_, '/', sandboxes_folder, '/', id);
}

bool Store::has_journal(const std::string& id) const {
  return std::ranges::any_of(Dir::try_open(join_path(path_, journals_folder_name)).list(), [&](const DirEntry& entry) {
    return entry.name.starts_with(id + '.') && !entry.name.ends_with(".new");
  });
}

void Store::prepare() const { make_private(path_); }

SandboxFolder Store::create(const std::string& id) const {
  const std::string all_path = join_path(sandboxes_home_, sandboxes_folder);
  Dir all = Dir::try_open(all_path);
  if (!all) {
    prepare();
    all = Dir::create(all_path, 0700);
  }
  if (all.status().st_uid != ::geteuid()) {
    fail(code::setup_failed, "the state directory ", printable(path_),
         " is another user's; set REMAND_STATE_DIR to one of your own");
  }
  if (::mkdirat(all.number(), id.c_str(), 0700) != 0) fail_errno("cannot create a folder in ", printable(all_path));
  try {
    SandboxFolder folder{id, folder_path(id), all.child(id)};
    if (!folder.try_lock()) fail(code::busy, "sandbox ", id, " is in use");
    return folder;
  } catch (const Error&) {
    ::unlinkat(all.number(), id.c_str(), AT_REMOVEDIR);
    throw;
  }
}

void Store::list_under(const std::string& directory, const std::string& id) const {
  const Fd list = Dir::create(join_path(sandboxes_home_, workspaces_folder), 0700)
                      .open_file(sha256_hex(directory), O_WRONLY | O_CREAT | O_APPEND, 0600);
  write_all(list, id + '\n', "the workspace's list of sandboxes");
}

void Store::remove(const SandboxFolder& folder) const {
  // Without its record the folder is no sandbox, however far the rest gets.
  folder.dir.remove_tree(record_file_name);
  Dir::open(join_path(sandboxes_home_, sandboxes_folder)).remove_tree(folder.id);
}

Strings Store::ids_under(const std::string& directory) const {
  const std::string list =
      read_file(cat(sandboxes_home_, '/', workspaces_folder, '/', sha256_hex(directory))).value_or("");
  const auto ids = words(list);
  // An agent's sandbox is listed again at each of its starts.
  std::set<std::string_view> seen;
  Strings newest_first;
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    if (seen.insert(*id).second) newest_first.emplace_back(*id);
  }
  return newest_first;
}

Strings Store::all_ids() const {
  Strings ids;
  for (auto& entry : Dir::try_open(join_path(sandboxes_home_, sandboxes_folder)).list())
    ids.push_back(std::move(entry.name));
  return ids;
}

std::optional<SandboxFolder> Store::open(const std::string& id) const {
  SandboxFolder folder{id, folder_path(id), Dir::try_open(folder_path(id))};
  if (id.empty() || !folder.dir.status_of(record_file_name)) return std::nullopt;
  return folder;
}

std::optional<SandboxFolder> Store::find_by_key(const std::string& key, const std::string& owner) const {
  return open(read_file(join_path(key_folder(path_, key), sha256_hex(owner))).value_or(""));
}

SandboxFolder Store::find_by_id(const std::string& prefix, const std::string& owner) const {
  Strings matches;
  bool is_anothers = false;
  for (const auto& id : all_ids()) {
    const auto folder = !prefix.empty() && id.starts_with(prefix) ? open(id) : std::nullopt;
    if (!folder) continue;
    const bool is_own = answers_to(*folder, prefix, owner);
    if (is_own) matches.push_back(id);
    is_anothers = is_anothers || !is_own;
  }
  if (matches.size() > 1)
    fail(code::ambiguous, counted(matches.size(), "id"), " start with ", prefix, ", such as ", matches[0], " and ",
         matches[1]);
  if (auto folder = matches.empty() ? std::nullopt : open(matches[0])) return std::move(*folder);
  if (is_anothers) fail(code::wrong_owner, "sandbox ", printable(prefix), " has another owner; see --owner");
  fail(code::not_found, "no sandbox has the key or id \"", printable(prefix), "\"; `remand ls --all` lists them");
}

Strings Store::ids_near(const SandboxSelector& selector) const {
  for (std::string directory = selector.directory;; directory = parent_of(directory)) {
    Strings ids = ids_under(directory);
    std::erase_if(ids, [&](const std::string& id) {
      const auto folder = open(id);
      return !folder || !answers_to(*folder, id, selector.owner);
    });
    if (!ids.empty() || directory == "/") return ids;
  }
}

SandboxFolder Store::find(const SandboxSelector& selector) const {
  if (selector.id && selector.naming != SandboxSelector::Naming::id) {
    if (auto folder = find_by_key(*selector.id, selector.owner)) return std::move(*folder);
    const Dir owners = Dir::try_open(key_folder(path_, *selector.id));
    for (const auto& other : owners.list()) {
      if (open(owners.read(other.name).value_or("")))
        fail(code::wrong_owner, "sandbox ", printable(*selector.id), " has another owner; see --owner");
    }
    if (selector.naming == SandboxSelector::Naming::key)
      fail(code::not_found, "no sandbox has the key \"", printable(*selector.id),
           "\"; `remand start --key` creates one, and `remand ls --all` lists them");
  }
  if (selector.id) return find_by_id(*selector.id, selector.owner);
  for (std::string directory = selector.directory;; directory = parent_of(directory)) {
    std::optional<SandboxFolder> newest;
    for (const auto& id : ids_under(directory)) {
      auto folder = open(id);
      const bool is_at_work = folder && has_agent_at_work(*folder);
      if (!folder || (newest && !is_at_work) || folder->record().owner != selector.owner) continue;
      if (is_at_work) return std::move(*folder);
      newest = std::move(folder);
    }
    if (newest) return std::move(*newest);
    if (directory == "/") break;
  }
  fail(code::not_found, "no sandbox has ", printable(selector.directory),
       " as its workspace; `remand ls --all` lists those of other workspaces");
}

KeyLock::KeyLock(const Store& store, const std::string& key, const std::string& owner)
    : path_(join_path(key_folder(store.path(), key), sha256_hex(owner))) {
  make_private(store.path());
  // The last holder may have removed the file, and its folder too.
  for (Status status{}; status.st_nlink == 0;) {
    Dir::create(std::string(parent_of(path_)), 0700);
    file_ = Fd(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file_ && errno == ENOENT) continue;
    if (!file_ || TEMP_FAILURE_RETRY(::flock(file_.number(), LOCK_EX)) != 0 || ::fstat(file_.number(), &status) != 0)
      fail_errno("cannot lock the key ", printable(key));
  }
}

std::string KeyLock::id() const { return read_file(path_).value_or(""); }

// Every id has the same length, so a reader sees the old one or the new.
void KeyLock::assign(const std::string& id) const {
  if (::pwrite(file_.number(), id.data(), id.size(), 0) != static_cast<ssize_t>(id.size()))
    fail_errno("cannot record the sandbox's key");
}

void KeyLock::remove() const {
  ::unlink(path_.c_str());
  ::rmdir(std::string(parent_of(path_)).c_str());
}

}  // namespace remand
