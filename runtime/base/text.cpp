#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

namespace remand {
namespace {

constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string in_base(unsigned long number, int base) {
  std::array<char, 24> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr};
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const char byte = text[0];
    const auto character = decode_utf8(text);
    const std::size_t length = character ? character->length : 1;
    if (kept.find(byte) != std::string_view::npos) {
      out += byte;
    } else if (const auto at = std::string_view("\\\n\r\t").find(byte); at != std::string_view::npos) {
      append(out, '\\', "\\nrt"[at]);
    } else if (!character || character->value < 0x20 || character->value == 0x7f) {
      append(out, "\\x", to_hex(text.substr(0, 1)));
    } else if ((character->value >= 0x80 && character->value < 0xa0) || is_invisible(character->value)) {
      append(out, "\\u{", in_base(character->value, 16), '}');
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return out;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  pieces.reserve(8);
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t start = 0; (start = text.find_first_not_of(blanks)) != std::string_view::npos;) {
    text.remove_prefix(start);
    found.push_back(text.substr(0, text.find_first_of(blanks)));
    text.remove_prefix(found.back().size());
  }
  return found;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string out;
  for (const auto& part : parts) append(out, &part == parts.data() ? "" : separator, part);
  return out;
}

std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return out;
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool contains(const Strings& list, std::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out(bytes.size() * 2, '0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(bytes[i]);
    out[2 * i] = digits[byte >> 4];
    out[2 * i + 1] = digits[byte & 15];
  }
  return out;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string out(text.size() / 2, '\0');
  for (std::size_t i = 0; i < out.size(); ++i) {
    const char* const end = &text[2 * i] + 2;
    unsigned char byte = 0;
    if (std::from_chars(end - 2, end, byte, 16).ptr != end) return std::nullopt;
    out[i] = static_cast<char>(byte);
  }
  return out;
}

std::string to_base64(std::string_view bytes) {
  std::string out;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::size_t have = std::min<std::size_t>(3, bytes.size() - at);
    unsigned group = 0;
    for (std::size_t i = 0; i < 3; ++i)
      group = group << 8 | (i < have ? static_cast<unsigned char>(bytes[at + i]) : 0U);
    for (std::size_t i = 0; i < 4; ++i) out += i <= have ? base64_digits[group >> (18 - 6 * i) & 63] : '=';
  }
  return out;
}

std::string from_base64(std::string_view text) {
  std::string out;
  std::size_t group = 0;
  int bits = 0;
  for (const char digit : text.substr(0, text.find_first_not_of(base64_digits))) {
    group = group << 6 | base64_digits.find(digit);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    out += static_cast<char>(group >> bits);
  }
  return out;
}

std::string to_octal(unsigned number) { return in_base(number, 8); }

std::optional<unsigned long> parse_number(std::string_view text, int base) {
  unsigned long number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

std::string counted(std::size_t count, std::string_view noun) { return cat(count, ' ', noun, count == 1 ? "" : "s"); }

std::optional<CodePoint> decode_utf8(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return CodePoint{lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return std::nullopt;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return std::nullopt;
  char32_t value = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    value = value << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000)) return std::nullopt;
  return CodePoint{value, length};
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto character = decode_utf8(text);
    if (!character) return false;
    text.remove_prefix(character->length);
  }
  return true;
}

bool is_invisible(char32_t character) {
  // Unicode's default-ignorable ranges and line separators, less the two selectors that emoji use.
  constexpr std::array<std::array<char32_t, 2>, 16> ranges{{
      {0xad, 0xad},
      {0x34f, 0x34f},
      {0x61c, 0x61c},
      {0x115f, 0x1160},
      {0x17b4, 0x17b5},
      {0x180b, 0x180f},
      {0x200b, 0x200f},
      {0x2028, 0x202e},
      {0x2060, 0x206f},
      {0x3164, 0x3164},
      {0xfe00, 0xfe0d},
      {0xfeff, 0xfeff},
      {0xffa0, 0xffa0},
      {0xfff0, 0xfffb},
      {0x1d173, 0x1d17a},
      {0xe0000, 0xe0fff},
  }};
  return character >= ranges[0][0] && std::any_of(ranges.begin(), ranges.end(), [&](const auto& range) {
           return character >= range[0] && character <= range[1];
         });
}

std::string printable(std::string_view name) { return escape(name, ""); }

std::string printable_line(std::string_view line) { return escape(line, "\t\\"); }

std::string printable_command(const Strings& argv) {
  Strings shown;
  for (const auto& argument : argv) {
    const std::string text = printable(argument);
    if (!text.empty() && text.find_first_of(" '\"\\$&|;<>()*?[]{}#~`!") == std::string::npos) {
      shown.push_back(text);
      continue;
    }
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    shown.push_back(quoted + "'");
  }
  return join(shown, " ");
}

}  // namespace remand
