// Linked into the programs of a sanitized build, and into no other. It gathers every report in one file.
//
// Init and the gateway have no standard error to speak of, and once they are confined they can open no file. So the
// file `reports`, beside the program's folder, is mapped at the start.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>

namespace {

struct Reports {
  // The name of a process that is to do something undefined, to show that its reports arrive.
  std::array<char, 56> victim;
  std::atomic<std::uint64_t> length;
  std::array<char, (1U << 20) - 64> text;
};

Reports* reports = nullptr;

[[gnu::constructor]] void map_reports() {
  std::string path(PATH_MAX, '\0');
  if (::readlink("/proc/self/exe", path.data(), path.size()) <= 0) return;
  const int file = ::open((path.substr(0, path.rfind('/')) + "/../reports").c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  void* mapped = ::mmap(nullptr, sizeof(Reports), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped != MAP_FAILED) reports = static_cast<Reports*>(mapped);
  ::close(file);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the sanitizers' own hooks
extern "C" {

// The tests pass on no environment, and neither does remand.
const char* __asan_default_options() { return "handle_abort=1:use_sigaltstack=0:quarantine_size_mb=16"; }
const char* __ubsan_default_options() { return "print_stacktrace=1"; }

// The search for leaks traces the process, which fails if that is traced already or is confined.
int __lsan_is_turned_off() {
  if (::prctl(PR_GET_DUMPABLE) != 1) return 1;
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line == "TracerPid:\t0") return 0;
  }
  return 1;
}

[[clang::no_sanitize("address")]] void __sanitizer_on_print(const char* text) {
  if (reports == nullptr) return;
  for (; *text != '\0'; ++text) {
    if (const std::uint64_t at = reports->length++; at < reports->text.size()) reports->text[at] = *text;
  }
}

void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*size*/) {
  if (reports == nullptr || reports->victim[0] == '\0') return;
  const char* slash = std::strrchr(program_invocation_name, '/');
  if (std::strcmp(slash != nullptr ? slash + 1 : program_invocation_name, reports->victim.data()) != 0) return;
  reports->victim[0] = '\0';
  const volatile int most = INT_MAX;
  errno = most + 1;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
