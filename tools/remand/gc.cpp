// `remand gc`.
#include <algorithm>

#include "apply/transaction.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "host/caches.hpp"
#include "host/remembered.hpp"
#include "remand/images.hpp"
#include "remand/subcommands.hpp"
#include "store/ending.hpp"
#include "store/kept_caches.hpp"
#include "store/trash.hpp"

namespace remand {
namespace {

struct Candidate {
  std::string id;
  std::string status;
  std::int64_t used_ns = 0;
  std::uint64_t bytes = 0;
};

std::uint64_t bytes_in(const Dir& folder) {
  std::uint64_t bytes = 0;
  for (const auto& [name, is_directory] : folder.list()) {
    Status status{};
    if (::fstatat(folder.number(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) bytes += status.st_blocks * 512;
    if (is_directory) bytes += bytes_in(folder.try_child(name));
  }
  return bytes;
}

// A verdict counts for the changes that an apply left out too.
bool is_reviewed(const SandboxFolder& folder, std::string_view status) {
  const bool has_verdict = status == "partly-applied" && folder.ledger().digest == folder.ending().digest;
  return has_verdict || contains({"clean", "applied", "accepted", "rejected"}, status);
}

template <class Parser>
std::optional<std::uint64_t> amount_from(const Arguments& arguments, std::string_view option, Parser parse,
                                         std::string_view example) {
  const auto text = arguments.value(option);
  if (!text) return std::nullopt;
  const auto amount = *text == "0" ? 0 : parse(*text);
  if (!amount) fail(code::usage, option, " takes an amount such as ", example, ", not \"", printable(*text), '"');
  return amount;
}

class Collector {
 public:
  explicit Collector(const Arguments& arguments)
      : arguments_(arguments),
        store_(open_store()),
        oldest_ms_(
            amount_from(arguments, "--older-than", parse_duration, "7d or 12h").value_or(30 * 24 * 3'600'000ULL)),
        most_bytes_(amount_from(arguments, "--max-size", parse_size, "2GiB").value_or(UINT64_MAX)) {}

  int run() {
    const std::vector<Candidate> candidates = survey();
    collect_what_can_be_made_again();
    const std::int64_t now_ns = wall_clock_ns();
    for (const Candidate& candidate : candidates) {
      const auto age_ms = static_cast<std::uint64_t>(std::max<std::int64_t>(0, now_ns - candidate.used_ns)) / 1'000'000;
      if (age_ms < oldest_ms_ && total_bytes_ <= most_bytes_) continue;
      try {
        collect(candidate);
      } catch (const Error& error) {
        say(cat("kept ", candidate.id, ": ", error.what()));
      }
    }
    // Again, for those that only the removed sandboxes needed.
    if (!removed_.empty()) collect_unused_images(total_bytes_ - images_.remaining_bytes);
    report();
    return 0;
  }

 private:
  // Before any sandbox goes, since that takes its undo with it.
  void collect_what_can_be_made_again() {
    constexpr std::uint64_t most_cache_bytes = 10 * gibibyte;
    const bool is_dry_run = arguments_.has("--dry-run");
    if (!is_dry_run) empty_trash(store_);
    if (!is_dry_run) forget_surveys(store_.path(), oldest_ms_);
    const std::uint64_t room = most_bytes_ == UINT64_MAX ? most_cache_bytes : left_of(most_bytes_, total_bytes_);
    caches_ = collect_caches(store_.path(), owner_from(arguments_), {oldest_ms_, room, caches_in_use_, is_dry_run});
    total_bytes_ += caches_.remaining_bytes;
    collect_unused_images(total_bytes_);
  }

  void collect_unused_images(std::uint64_t other_bytes) {
    const bool is_dry_run = arguments_.has("--dry-run");
    const NeededTrees needed = trees_needed_by(store_, [&](const SandboxFolder& folder) {
      return std::none_of(removed_.begin(), removed_.end(),
                          [&](const Candidate& gone) { return gone.id == folder.id; });
    });
    RemovedImages found =
        collect_images(ImageStore(store_.path()), needed, {oldest_ms_, left_of(most_bytes_, other_bytes), is_dry_run});
    // A dry run finds the earlier ones again.
    if (!is_dry_run) {
      found.freed_bytes += images_.freed_bytes;
      found.setups += images_.setups;
      found.digests.insert(found.digests.begin(), images_.digests.begin(), images_.digests.end());
    }
    images_ = std::move(found);
    total_bytes_ = other_bytes + images_.remaining_bytes;
  }

  // Oldest first.
  std::vector<Candidate> survey() {
    std::vector<Candidate> found;
    for (const auto& id : store_.all_ids()) {
      try {
        const auto folder = store_.open(id);
        if (!folder) remove_leftover(id);
        if (!folder || folder->record().owner != owner_from(arguments_)) continue;
        if (folder->is_locked_by_another())
          caches_in_use_.insert(kept_caches_of(store_.path(), owner_from(arguments_), folder->record().workspace));
        const auto log = folder->dir.status_of(std::string(audit_file_name));
        found.push_back({id, std::string(status_of(*folder, folder->ending())),
                         to_nanoseconds(log.value_or(folder->dir.status()).st_mtim), bytes_in(folder->dir)});
        total_bytes_ += found.back().bytes;
      } catch (const Error& error) {
        say(cat("skipped ", id, ": ", error.what()));
      }
    }
    std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.used_ns < b.used_ns; });
    return found;
  }

  // Of a command that was killed before it wrote the record, or while it removed the folder. A new
  // folder is unlocked for a moment, so it must be old as well.
  void remove_leftover(const std::string& id) const {
    constexpr std::int64_t minute_ns = 60'000'000'000;
    const SandboxFolder folder{id, store_.folder_path(id), Dir::try_open(store_.folder_path(id))};
    if (folder.dir && !arguments_.has("--dry-run") &&
        to_nanoseconds(folder.dir.status().st_mtim) + minute_ns < wall_clock_ns() && !folder.is_locked_by_another() &&
        folder.try_lock() && !folder.dir.status_of(record_file_name))
      store_.remove(folder);
  }

  void collect(const Candidate& candidate) {
    const auto folder = store_.open(candidate.id);
    if (!folder) return;
    // Before the sandbox's lock, as `start` takes them.
    std::optional<KeyLock> key;
    if (const SandboxRecord record = folder->record(); record.key) key.emplace(store_, *record.key, record.owner);
    if (folder->is_locked_by_another() || !folder->try_lock()) return;
    // Asked again under the lock: an undo may have made it pending since the survey.
    const Ending ending = folder->ending();
    const bool may_go = ending.has_ended() && is_reviewed(*folder, status_of(*folder, ending));
    if (!may_go && !arguments_.has("--unreviewed")) return spared_.push_back(candidate.id);
    if (!arguments_.has("--dry-run")) {
      require_settled(store_, *folder);
      store_.remove(*folder);
      if (key && key->id() == folder->id) key->remove();
    }
    removed_.push_back(candidate);
    total_bytes_ -= candidate.bytes;
  }

  void report() const {
    std::uint64_t freed = caches_.freed_bytes + images_.freed_bytes;
    Strings ids;
    for (const Candidate& candidate : removed_) {
      freed += candidate.bytes;
      ids.push_back(candidate.id);
      if (!arguments_.has("--json"))
        print(cat(candidate.id, "  ", candidate.status, "  ", describe_size(candidate.bytes), '\n'));
    }
    for (const std::string& digest : arguments_.has("--json") ? Strings() : images_.digests)
      print(cat("image  ", digest, '\n'));
    if (arguments_.has("--json")) {
      print_json(Json::object({{"version", 1},
                               {"dry_run", arguments_.has("--dry-run")},
                               {"removed", ids},
                               {"unreviewed", spared_},
                               {"images", images_.digests},
                               {"freed_bytes", freed},
                               {"remaining_bytes", total_bytes_}}));
    }
    say(cat(arguments_.has("--dry-run") ? "would remove " : "removed ", ids.size(),
            ids.size() == 1 ? " sandbox" : " sandboxes",
            images_.digests.empty() ? "" : cat(", ", counted(images_.digests.size(), "image")),
            images_.setups == 0 ? "" : cat(", ", counted(images_.setups, "set-up")), " and ", describe_size(freed),
            ", leaving ", describe_size(total_bytes_)));
    if (!spared_.empty()) say(cat("kept ", spared_.size(), " with unreviewed changes; --unreviewed takes those too"));
  }

  const Arguments& arguments_;
  Store store_;
  std::uint64_t oldest_ms_;
  std::uint64_t most_bytes_;
  std::uint64_t total_bytes_ = 0;
  std::vector<Candidate> removed_;
  Strings spared_;
  std::set<std::string> caches_in_use_;
  CacheSizes caches_;
  RemovedImages images_;
};

}  // namespace

CommandLine gc_line() {
  return {.options = {{"--older-than", "DURATION", "Delete what has not been used for this long (default: 30d)"},
                      {"--max-size", "SIZE", "Then delete the oldest until the rest fits in this"},
                      {"--unreviewed", "", "Delete changes that nobody has applied or judged too"},
                      {"-n,--dry-run", "", "Only say what would go"},
                      json_option,
                      owner_option},
          .example = "remand gc --older-than 7d --max-size 2GiB",
          .run = [](const Arguments& arguments) { return Collector(arguments).run(); }};
}

}  // namespace remand
