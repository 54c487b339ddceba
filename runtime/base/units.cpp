#include "base/units.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "base/text.hpp"

namespace remand {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

constexpr std::array<Unit, 9> size_units{{{"TiB", 1024 * gibibyte},
                                          {"GiB", gibibyte},
                                          {"MiB", mebibyte},
                                          {"KiB", kibibyte},
                                          {"B", 1},
                                          {"TB", 1'000'000'000'000},
                                          {"GB", 1'000'000'000},
                                          {"MB", 1'000'000},
                                          {"KB", 1'000}}};
constexpr std::array<Unit, 5> time_units{{{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1'000}, {"ms", 1}}};
// Beyond this a double, and so a JSON reader, loses whole units.
constexpr double largest_amount = 9e15;

// Takes one number with its unit off the front of `text`.
std::optional<double> take_amount(std::string_view& text, std::span<const Unit> units) {
  constexpr std::string_view numeric = "0123456789.";
  const auto digits = text.substr(0, text.find_first_not_of(numeric));
  // Not from_chars, which would make every start load the maths library.
  const std::string terminated(digits);
  char* end = nullptr;
  const double number = std::strtod(terminated.c_str(), &end);
  if (digits.empty() || *end != '\0') return std::nullopt;
  text.remove_prefix(digits.size());
  const auto name = text.substr(0, text.find_first_of(numeric));
  text.remove_prefix(name.size());
  for (const auto& unit : units) {
    if (lowercase(unit.name) == lowercase(trim(name))) return number * static_cast<double>(unit.factor);
  }
  return std::nullopt;
}

std::optional<std::uint64_t> bounded(std::optional<double> amount) {
  if (!amount || *amount > largest_amount) return std::nullopt;
  return (static_cast<std::uint64_t>(*amount * 2) + 1) / 2;
}

std::string in_largest_whole_unit(std::uint64_t amount, std::span<const Unit> units) {
  const auto unit = std::find_if(units.begin(), units.end(), [&](const Unit& candidate) {
    return candidate.factor == 1 || (amount != 0 && amount % candidate.factor == 0);
  });
  return cat(amount / unit->factor, unit->name);
}

std::int64_t read_clock(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return to_nanoseconds(now);
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  if (const auto bytes = parse_number(text)) return bounded(static_cast<double>(*bytes));
  const auto amount = take_amount(text, size_units);
  return text.empty() ? bounded(amount) : std::nullopt;
}

std::optional<std::uint64_t> parse_duration(std::string_view text) {
  text = trim(text);
  double total = 0;
  do {
    const auto amount = take_amount(text, time_units);
    if (!amount) return std::nullopt;
    total += *amount;
  } while (!text.empty());
  return bounded(total);
}

std::string format_size(std::uint64_t bytes) { return in_largest_whole_unit(bytes, size_units); }

std::string format_duration(std::uint64_t milliseconds) { return in_largest_whole_unit(milliseconds, time_units); }

std::string describe_size(std::uint64_t bytes) {
  for (const auto& [name, factor] : size_units) {
    if (factor == 1) break;
    if (bytes >= factor) return cat(bytes / factor, '.', bytes % factor * 10 / factor, ' ', name);
  }
  return counted(bytes, "byte");
}

std::int64_t to_nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000L + time.tv_nsec; }

std::int64_t wall_clock_ns() { return read_clock(CLOCK_REALTIME); }

std::uint64_t elapsed_ms() { return read_clock(CLOCK_MONOTONIC) / 1'000'000; }

std::string format_time(std::int64_t nanoseconds) {
  // Not gmtime(3), which loads the time zone database first.
  namespace chrono = std::chrono;
  const chrono::sys_time<chrono::microseconds> instant{chrono::microseconds(nanoseconds / 1000)};
  const auto midnight = chrono::floor<chrono::days>(instant);
  const chrono::year_month_day date{midnight};
  const chrono::hh_mm_ss time{instant - midnight};
  std::array<char, 96> text{};
  const int length =
      std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02ld:%02ld:%02ld.%06ldZ", static_cast<int>(date.year()),
                    static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time.hours().count(),
                    time.minutes().count(), time.seconds().count(), time.subseconds().count());
  return {text.data(), static_cast<std::size_t>(length)};
}

}  // namespace remand
