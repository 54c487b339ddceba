// Finds secrets in bytes, and takes them out.
#pragma once

#include <functional>
#include <utility>

#include "base/text.hpp"

namespace remand {

using ByteSink = std::function<void(std::string_view)>;

// One spelling of a secret, and as many bytes to put in its place, so that no length changes.
struct Disguise {
  std::string value;
  std::string mask;
};
using Disguises = std::vector<Disguise>;

// For the value as it is, in base64 at any offset, percent-encoded, and in a JSON string.
Disguises disguises_for(std::string_view value, std::string_view placeholder);

bool shows_any(std::string_view text, const Disguises& disguises);
void replace_all(std::string& text, std::string_view from, std::string_view to);
void scrub(std::string& text, const Disguises& disguises);

// For a stream. It holds back only an unfinished word, so an event that ends in a newline is passed on at once.
class Scrubber {
 public:
  explicit Scrubber(const Disguises& disguises) : disguises_(disguises) {}

  void pass(std::string_view bytes, const ByteSink& sink);
  void finish(const ByteSink& sink) { sink(std::exchange(held_, {})); }

 private:
  std::size_t doubtful_end(std::string_view bytes) const;

  const Disguises& disguises_;
  std::string held_;
};

}  // namespace remand
