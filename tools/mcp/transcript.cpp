#include "mcp/transcript.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace remand::mcp {
namespace {

// The end of a build or a test run says more than its start.
constexpr std::size_t shown_of_head = most_shown_bytes * 2 / 5;
constexpr std::size_t longest_character = 4;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// Ends with a line if that costs no more than half.
std::string_view front_of(std::string_view text, std::size_t most) {
  if (text.size() <= most) return text;
  const std::size_t newline = text.rfind('\n', most - 1);
  return text.substr(
      0, newline != std::string_view::npos && newline >= most / 2 ? newline + 1 : whole_characters(text, most));
}

// Of a text whose start was cut anywhere.
std::string_view without_broken_start(std::string_view text) {
  if (const std::size_t newline = text.find('\n'); newline < text.size() / 2) return text.substr(newline + 1);
  for (std::size_t dropped = 1; dropped < longest_character && !text.empty() && continues_character(text[0]); ++dropped)
    text.remove_prefix(1);
  return text;
}

std::string left_out(std::uint64_t from, std::uint64_t to, std::string_view how) {
  return cat(counted(to - from, "byte"), " left out; to read on, call ", how, " offset ", from);
}

std::string not_kept(std::uint64_t bytes) { return cat(counted(bytes, "byte"), " of output not kept"); }

}  // namespace

std::size_t whole_characters(std::string_view text, std::size_t most) {
  if (text.size() <= most) return text.size();
  std::size_t length = most;
  while (length > 0 && most - length + 1 < longest_character && continues_character(text[length])) --length;
  return length;
}

void add_note(std::string& text, std::string_view note) {
  append(text, text.empty() || text.ends_with('\n') ? "" : "\n", '[', note, "]\n");
}

void Transcript::add(std::string_view bytes) {
  const auto take = [&](std::uint64_t most) {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    size_ += taken.size();
    return taken;
  };
  if (size_ < start_) take(start_ - size_);
  if (size_ == start_ + head_.size()) head_ += take(kept_at_each_end - head_.size());
  tail_ += take(bytes.size());
  // In large steps, so that each byte is moved a few times at most.
  if (tail_.size() > kept_at_each_end * 3 / 2) tail_.erase(0, tail_.size() - kept_at_each_end);
}

void Transcript::skip_to(std::uint64_t offset) {
  if (offset <= size_) return;
  if (head_.empty()) start_ = std::max(start_, offset);
  tail_.clear();
  size_ = offset;
}

std::string Transcript::from(std::uint64_t offset, std::size_t most) const {
  std::string text;
  if (offset >= start_ && offset - start_ < head_.size()) text = head_.substr(offset - start_, most);
  offset += text.size();
  if (offset >= tail_start() && offset < size_) text += tail_.substr(offset - tail_start(), most - text.size());
  return text;
}

std::string Transcript::ending(std::size_t most) const {
  const std::uint64_t earliest = tail_start() == start_ + head_.size() ? start_ : tail_start();
  return from(std::max(earliest, size_ - std::min<std::uint64_t>(size_, most)), most);
}

std::string Transcript::excerpt(std::string_view how) const {
  if (size_ <= start_ + most_shown_bytes) return page(0, how);
  std::string text;
  if (start_ != 0) add_note(text, not_kept(start_));
  const std::string_view head = front_of(head_, shown_of_head);
  const std::string end = ending(most_shown_bytes - shown_of_head);
  const std::string_view tail = without_broken_start(end);
  text += head;
  add_note(text, left_out(start_ + head.size(), size_ - tail.size(), how));
  return text += tail;
}

std::string Transcript::page(std::uint64_t offset, std::string_view how) const {
  std::string text;
  if (offset >= size_) return text;
  const std::uint64_t first = offset < start_                  ? std::min(start_, size_)
                              : offset < start_ + head_.size() ? offset
                                                               : std::max(offset, tail_start());
  if (first != offset) add_note(text, not_kept(first - offset));
  const std::string more = from(first, most_shown_bytes + 1);
  const std::string_view shown = front_of(more, most_shown_bytes);
  text += shown;
  if (first + shown.size() < size_) add_note(text, left_out(first + shown.size(), size_, how));
  return text;
}

std::string Transcript::last_lines(std::uint64_t count, std::string_view how) const {
  std::string end = ending(most_shown_bytes);
  if (count == 0 || end.empty()) return {};
  for (std::size_t at = end.size() - 1; at-- > 0;) {
    if (end[at] == '\n' && --count == 0) return end.substr(at + 1);
  }
  if (end.size() == size_) return end;
  const std::string_view tail = without_broken_start(end);
  std::string text;
  add_note(text, left_out(0, size_ - tail.size(), how));
  return text += tail;
}

std::string Transcript::latest_line() const {
  const std::string end = ending(200);
  const std::string_view text = trim(end);
  return std::string(text.substr(text.find_last_of("\r\n") + 1));
}

}  // namespace remand::mcp
