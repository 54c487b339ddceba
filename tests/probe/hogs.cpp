#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <thread>

#include "verbs.hpp"

namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

std::size_t number(const Words& words, std::size_t at) { return std::stoul(words.at(at)); }

bool hold(std::size_t milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  return true;
}

bool reap_all() {
  while (::wait(nullptr) > 0) {
  }
  return true;
}

bool touch(std::size_t mebibytes, int sharing) {
  void* memory = ::mmap(nullptr, mebibytes * mebibyte, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED) std::memset(memory, 1, mebibytes * mebibyte);
  return memory != MAP_FAILED;
}

bool fill(int file, std::size_t mebibytes) {
  const std::string block(mebibyte, 'x');
  for (std::size_t at = 0; at < mebibytes; ++at) {
    if (::write(file, block.data(), block.size()) < 0) return false;
  }
  return true;
}

// KIND MIB HOLD_MS
bool take_memory(const Words& words) {
  const std::string& kind = words.at(0);
  const std::size_t size = number(words, 1);
  if (kind == "memfd") return fill(::memfd_create("hog", 0), size) && hold(number(words, 2));
  if (kind != "sysv") return touch(size, kind == "shared" ? MAP_SHARED : MAP_PRIVATE) && hold(number(words, 2));
  for (std::size_t at = 0; at < size; ++at) {
    const int segment = ::shmget(IPC_PRIVATE, mebibyte, 0600);
    if (segment < 0) return false;
    ::shmdt(std::memset(::shmat(segment, nullptr, 0), 1, mebibyte));
  }
  return hold(number(words, 2));
}

// COUNT MIB_EACH MIB_INHERITED HOLD_MS
bool spawn_children(const Words& words) {
  if (number(words, 2) != 0 && !touch(number(words, 2), MAP_PRIVATE)) return false;
  for (std::size_t child = 0; child < number(words, 0); ++child) {
    const pid_t pid = ::fork();
    if (pid < 0) return hold(number(words, 3)) && false;
    if (pid == 0) ::_exit((number(words, 1) == 0 || touch(number(words, 1), MAP_PRIVATE)) && hold(number(words, 3)));
  }
  return reap_all();
}

// COUNT HOLD_MS
bool spawn_threads(const Words& words) {
  pthread_attr_t small;
  ::pthread_attr_init(&small);
  ::pthread_attr_setstacksize(&small, 256 << 10);
  const auto idle = [](void*) -> void* { return ::pause(), nullptr; };
  pthread_t thread{};
  int error = 0;
  for (std::size_t at = 0; at < number(words, 0) && error == 0; ++at)
    error = ::pthread_create(&thread, &small, idle, nullptr);
  hold(number(words, 1));
  errno = error;
  return error == 0;
}

bool spin(std::size_t milliseconds) {
  while (static_cast<std::size_t>(std::clock()) < milliseconds * (CLOCKS_PER_SEC / 1000)) {
  }
  return true;
}

// COUNT CPU_MS_EACH HOW. With "ignored", the kernel reaps each child and adds its time to nobody's.
bool spin_in_children(const Words& words) {
  if (words.at(2) == "ignored") std::signal(SIGCHLD, SIG_IGN);
  for (std::size_t child = 0; child < number(words, 0); ++child) {
    if (::fork() == 0) ::_exit(spin(number(words, 1)));
    reap_all();
  }
  return true;
}

// WALL_MS. Prints the CPU milliseconds that it got.
bool measure_share(const Words& words) {
  const std::clock_t before = std::clock();
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(number(words, 0));
  while (std::chrono::steady_clock::now() < end) {
  }
  return std::printf("%ld ", (std::clock() - before) / (CLOCKS_PER_SEC / 1000)) > 0;
}

// PATH MIB HOLD_MS [unlinked|mapped]
bool fill_file(const Words& words) {
  const int file = ::open(words.at(0).c_str(), O_RDWR | O_CREAT, 0644);
  const std::string how = words.size() > 3 ? words[3] : "";
  if (file < 0 || (!how.empty() && ::unlink(words[0].c_str()) != 0) || !fill(file, number(words, 1))) return false;
  if (how == "mapped" && (::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file, 0) == MAP_FAILED || ::close(file) != 0))
    return false;
  return hold(number(words, 2));
}

// FOLDER COUNT HOLD_MS
bool make_empty_files(const Words& words) {
  for (std::size_t at = 0; at < number(words, 1); ++at) {
    const int file = ::creat((words.at(0) + "/f" + std::to_string(at)).c_str(), 0644);
    if (file < 0) return false;
    ::close(file);
  }
  return hold(number(words, 2));
}

}  // namespace

Verbs hogs() {
  return {{"memory", take_memory},
          {"children", spawn_children},
          {"threads", spawn_threads},
          {"spin", [](const Words& words) { return spin(number(words, 0)); }},
          {"spin-children", spin_in_children},
          {"share", measure_share},
          {"fill", fill_file},
          {"files", make_empty_files}};
}
