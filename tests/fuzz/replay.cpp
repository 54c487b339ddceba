// Stands in for libFuzzer in an ordinary build, where the sanitizers would take too long to compile.
//
//   NAME_fuzz -runs=N FOLDER...     tries each file, and then N variants of them that are always the same
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size);

namespace {

void try_input(const std::string& input) {
  LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
}

// Puts a random byte, or a piece of any seed, in place of a few bytes.
std::string variant_of(const std::vector<std::string>& seeds, std::mt19937& chance) {
  const auto below = [&](std::size_t end) { return chance() % end; };
  std::string input = seeds[below(seeds.size())];
  const std::string& donor = seeds[below(seeds.size())];
  const std::size_t start = below(donor.size() + 1);
  const std::string piece =
      below(2) == 0 ? std::string(1, static_cast<char>(chance())) : donor.substr(start, below(12));
  const std::size_t place = below(input.size() + 1);
  return input.replace(place, below(4), piece);
}

}  // namespace

int main(int argc, char** argv) try {
  unsigned long runs = 0;
  std::vector<std::string> seeds;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    if (word.starts_with("-runs=")) runs = std::stoul(word.substr(6));
    if (word.starts_with('-')) continue;
    for (const auto& entry : std::filesystem::directory_iterator(word)) {
      std::ifstream file(entry.path(), std::ios::binary);
      seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    }
  }
  if (seeds.empty()) return std::puts("There are no seeds."), 1;
  std::sort(seeds.begin(), seeds.end());
  for (const std::string& seed : seeds) try_input(seed);
  std::mt19937 chance(1);
  for (unsigned long run = 0; run < runs; ++run) try_input(variant_of(seeds, chance));
  std::printf("Done %zu seeds and %lu variants\n", seeds.size(), runs);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
