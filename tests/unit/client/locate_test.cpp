#include "host/locate.hpp"

#include <unistd.h>

#include "catch.hpp"
#include "temporary_folder.hpp"

using namespace remand;

TEST_CASE("a path is located where the kernel finds it, whether or not look-ups are remembered") {
  const TemporaryFolder root;
  root.write("folder/inner/file");
  for (const auto& [name, destination] :
       {std::pair("link", "folder/inner"), {"dangling", "nowhere"}, {"loop", "loop"}, {"folder/up", ".."}})
    REQUIRE(::symlink(destination, (root / name).c_str()) == 0);
  const Strings names{"folder", "inner", "file", "link", "dangling", "loop", "up", "missing", "..", ".", ""};
  std::optional<KnownPaths> known;
  for (int round = 0; round < 2; ++round, known.emplace()) {
    for (std::size_t number = 0; number < names.size() * names.size() * names.size(); ++number) {
      std::string path = root / ".";
      for (std::size_t rest = number, depth = 0; depth < 3; ++depth, rest /= names.size())
        append(path, '/', names[rest % names.size()]);
      INFO(path);
      const std::unique_ptr<char, decltype(&std::free)> real(::realpath(path.c_str(), nullptr), std::free);
      const int error = errno;
      const auto located = locate(path);
      REQUIRE((located ? located->found.path : std::strerror(errno)) == (real ? real.get() : std::strerror(error)));
    }
  }
}
