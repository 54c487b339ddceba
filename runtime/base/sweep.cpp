#include "base/sweep.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {
namespace {

constexpr std::size_t most_workers = 16;
constexpr std::size_t batch_size = 64;

struct Batch {
  std::string folder;
  Strings names;
};

std::vector<Batch> list_batches(const Dir& top) {
  std::vector<Batch> batches;
  for (Strings waiting{""}; !waiting.empty();) {
    const std::string folder = std::move(waiting.back());
    waiting.pop_back();
    std::size_t files = 0;
    for (auto& [name, is_directory] : top.try_child(folder).list()) {
      if (is_directory && folder.size() < PATH_MAX / 2) waiting.push_back(join_path(folder, name));
      if (is_directory) continue;
      if (files++ % batch_size == 0) batches.push_back({folder});
      batches.back().names.push_back(std::move(name));
    }
  }
  return batches;
}

[[noreturn]] void work(const Dir& top, const std::vector<Batch>& batches, std::size_t first, pid_t parent) noexcept {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (std::size_t at = first; at < batches.size() && ::getppid() == parent; at += most_workers) {
    try {
      const Dir folder = top.try_child(batches[at].folder);
      for (const auto& name : batches[at].names) ::unlinkat(folder.number(), name.c_str(), 0);
    } catch (const Error&) {
      // The parent removes whatever is left.
      break;
    }
  }
  ::_exit(0);
}

}  // namespace

// Processes, because a user namespace cannot be entered while a thread is still on its way out.
void sweep_files(const Dir& top) {
  const std::vector<Batch> batches = list_batches(top);
  const pid_t parent = ::getpid();
  std::vector<pid_t> workers;
  for (std::size_t first = 0; first < std::min(most_workers, batches.size()); ++first) {
    const pid_t worker = ::fork();
    if (worker == 0) work(top, batches, first, parent);
    if (worker > 0) workers.push_back(worker);
  }
  for (const pid_t worker : workers) TEMP_FAILURE_RETRY(::waitpid(worker, nullptr, 0));
}

}  // namespace remand
