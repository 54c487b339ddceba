// HTML in which the type of a part says what it is: a string literal is markup, and every other
// string is text. So nothing that the workload chose can become a tag by a forgotten call.
#pragma once

#include <concepts>

#include "base/lines.hpp"

namespace remand {

class Markup {
 public:
  explicit Markup(BufferedWriter& out) : out_(out) {}

  template <class... Parts>
  void write(const Parts&... parts) {
    (write_part(parts), ...);
  }

 private:
  void write_part(const char* literal) { out_.write(literal); }
  void write_part(std::integral auto number) { out_.write(number); }
  // Safe between tags and in a quoted attribute. Control and invisible characters are spelt out.
  void write_part(std::string_view text);

  BufferedWriter& out_;
};

}  // namespace remand
