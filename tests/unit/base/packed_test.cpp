#include "base/formats/packed.hpp"

#include "catch.hpp"

using namespace remand;

namespace {

struct Sample {
  std::string text;
  std::vector<std::variant<int, std::string>> mixed;
  std::map<std::string, Strings> lists;

  bool operator==(const Sample&) const = default;
};

void fields(Packing& packing, Sample& sample) { packing.all(sample.text, sample.mixed, sample.lists); }

}  // namespace

TEST_CASE("what is packed comes back whole, and no part of it is taken for the whole") {
  const Sample sample{std::string("a\0b", 3), {7, "seven", ""}, {{"", {}}, {"two", {"x", "y"}}}};
  const std::string bytes = Packing::pack(sample);
  Sample read;
  Packing::unpack(bytes, read);
  CHECK((read == sample));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    Sample part;
    CHECK_THROWS_AS(Packing::unpack(bytes.substr(0, size), part), Error);
  }
}
