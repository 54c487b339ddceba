// Output of any length, kept in bounded memory and shown in pieces that suit a model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace remand::mcp {

// Of output in one answer: some five thousand tokens.
inline constexpr std::size_t most_shown_bytes = 20'000;

// The largest length up to `most` that splits no UTF-8 character.
std::size_t whole_characters(std::string_view text, std::size_t most);

// Adds remand's own remark, in brackets and on a line of its own.
void add_note(std::string& text, std::string_view note);

// Offsets count bytes from the start of the output. In each method, `how` is the call that gets more, up to its
// offset: "diff with".
class Transcript {
 public:
  static constexpr std::size_t kept_at_each_end = std::size_t{4} << 20;

  // Nothing before that offset is kept.
  explicit Transcript(std::uint64_t start = 0) : start_(start) {}

  void add(std::string_view bytes);
  // Goes on at a later offset, since what lies between was lost.
  void skip_to(std::uint64_t offset);

  std::uint64_t size() const { return size_; }
  std::size_t kept_bytes() const { return head_.size() + tail_.size(); }

  // All of it, or else its start and its end.
  std::string excerpt(std::string_view how) const;
  std::string page(std::uint64_t offset, std::string_view how) const;
  std::string last_lines(std::uint64_t count, std::string_view how) const;
  // Cut short, and empty if there is none.
  std::string latest_line() const;

 private:
  std::uint64_t tail_start() const { return size_ - tail_.size(); }
  // Up to so many bytes, as far as they were kept without a break.
  std::string from(std::uint64_t offset, std::size_t most) const;
  std::string ending(std::size_t most) const;

  std::uint64_t start_;
  std::uint64_t size_ = 0;
  std::string head_;
  std::string tail_;
};

}  // namespace remand::mcp
