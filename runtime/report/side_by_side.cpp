#include "report/side_by_side.hpp"

#include <algorithm>
#include <cctype>
#include <span>

namespace remand {
namespace {

// Comparing words is quadratic at worst, and nobody reads a minified line by its marks.
constexpr std::size_t longest_compared_line = 1000;

struct Word {
  std::string_view text;
  bool is_changed = false;
};
using Words = std::vector<Word>;

bool is_word_byte(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_'; }

// Runs of letters and digits, and every other character by itself.
Words words_of(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  Words found;
  while (!line.empty()) {
    std::size_t length = std::find_if_not(line.begin(), line.end(), is_word_byte) - line.begin();
    if (length == 0) length = decode_utf8(line).value_or(CodePoint{0, 1}).length;
    found.push_back({line.substr(0, length)});
    line.remove_prefix(length);
  }
  return found;
}

// With a word on each line, the line differ compares words.
void mark_changes(Words& before, Words& after) {
  const auto as_lines = [](const Words& line) {
    std::string text;
    for (const Word& word : line) append(text, word.text, '\n');
    return text;
  };
  for (const Hunk& hunk : diff_texts(as_lines(before), as_lines(after))) {
    std::size_t old_at = std::max(hunk.old_start, 1) - 1;
    std::size_t new_at = std::max(hunk.new_start, 1) - 1;
    for (const DiffLine& word : hunk.lines) {
      if (word.origin != '+') before.at(old_at++).is_changed = word.origin == '-';
      if (word.origin != '-') after.at(new_at++).is_changed = word.origin == '+';
    }
  }
  // Two lines that share nothing but blanks and punctuation are not versions of each other.
  const auto is_shared = [](const Word& word) { return !word.is_changed && is_word_byte(word.text[0]); };
  if (std::any_of(before.begin(), before.end(), is_shared)) return;
  for (Words* line : {&before, &after}) {
    for (Word& word : *line) word.is_changed = false;
  }
}

class Table {
 public:
  Table(Markup& page, const Change& change) : page_(page), change_(change) {}

  void write(const std::vector<Hunk>& hunks) {
    page_.write("<table class=diff>");
    page_.write(has_old_ && has_new_ ? "<col class=number><col><col class=number><col>" : "<col class=number><col>");
    for (const Hunk& hunk : hunks) write_hunk(hunk);
    page_.write("</table>");
  }

 private:
  void write_hunk(const Hunk& hunk) {
    if (has_old_ && has_new_) page_.write("<tr class=hunk><td colspan=4>", hunk.header());
    old_number_ = hunk.old_start;
    new_number_ = hunk.new_start;
    std::span rest(hunk.lines);
    const auto take_run = [&](char origin) {
      const auto is_other = [&](const DiffLine& line) { return line.origin != origin; };
      const auto run = rest.first(std::find_if(rest.begin(), rest.end(), is_other) - rest.begin());
      rest = rest.subspan(run.size());
      return run;
    };
    while (!rest.empty()) {
      for (const DiffLine& line : take_run(' ')) write_row(&line, &line);
      const auto removed = take_run('-');
      const auto added = take_run('+');
      for (std::size_t at = 0; at < std::max(removed.size(), added.size()); ++at)
        write_row(at < removed.size() ? &removed[at] : nullptr, at < added.size() ? &added[at] : nullptr);
    }
  }

  void write_row(const DiffLine* left, const DiffLine* right) {
    Words before = left != nullptr ? words_of(left->text) : Words{};
    Words after = right != nullptr ? words_of(right->text) : Words{};
    if (left != right && !before.empty() && !after.empty() &&
        std::max(left->text.size(), right->text.size()) <= longest_compared_line)
      mark_changes(before, after);
    page_.write("<tr>");
    if (has_old_) write_cell(left, before, true);
    if (has_new_) write_cell(right, after, false);
    page_.write("</tr>\n");
  }

  void write_cell(const DiffLine* line, const Words& words, bool is_old) {
    if (line == nullptr) return page_.write("<td class=absent colspan=2>");
    const std::size_t number = is_old ? old_number_++ : new_number_++;
    const bool is_flagged = std::any_of(change_.flags.begin(), change_.flags.end(), [&](const Flag& flag) {
      return flag.line == number && flag.is_old_line == is_old;
    });
    page_.write(is_flagged ? "<th class=flagged>" : "<th>", number);
    page_.write(line->origin == '-' ? "<td class=removed>" : line->origin == '+' ? "<td class=added>" : "<td>");
    bool is_marking = false;
    for (const Word& word : words) {
      if (word.is_changed != is_marking) page_.write(word.is_changed ? "<mark>" : "</mark>");
      is_marking = word.is_changed;
      // In a box, so that an escape cannot be mistaken for the same letters in the file.
      const bool is_escaped = !is_word_byte(word.text[0]) && printable_line(word.text) != word.text;
      page_.write(is_escaped ? "<span class=escape>" : "", word.text, is_escaped ? "</span>" : "");
    }
    if (is_marking) page_.write("</mark>");
    if (!line->text.ends_with('\n') && !(is_old ? change_.before() : change_.after()).is_symlink())
      page_.write("<span class=unended></span>");
  }

  Markup& page_;
  const Change& change_;
  // A file that only comes or goes gets the whole width.
  bool has_old_ = change_.before().has_content();
  bool has_new_ = change_.after().has_content();
  std::size_t old_number_ = 0;
  std::size_t new_number_ = 0;
};

}  // namespace

void write_side_by_side(Markup& page, const Change& change, const std::vector<Hunk>& hunks) {
  Table(page, change).write(hunks);
}

}  // namespace remand
