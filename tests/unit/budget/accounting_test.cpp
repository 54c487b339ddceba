#include "base/units.hpp"
#include "budget/census.hpp"
#include "budget/fields.hpp"
#include "budget/throttle.hpp"
#include "catch.hpp"

using namespace remand;

TEST_CASE("a field is found only at the start of a line") {
  const std::string_view status = "Name:\tRssAnon: 1\nRssAnon:\t  42 kB\noom_kill 3\n";
  CHECK(field_of(status, "RssAnon:") == 42);
  CHECK(field_of(status, "kill ") == 0);
  CHECK(field_of("17\n", "") == 17);
}

TEST_CASE("the default memory budget is three quarters of the host's") {
  CHECK(limits_for({}, 8 * gibibyte).memory_bytes == 6 * gibibyte);
  CHECK(limits_for({.memory_bytes = mebibyte}, 8 * gibibyte).memory_bytes == mebibyte);
}

TEST_CASE("a child's time counts once, before and after it is reaped") {
  CpuMeter meter;
  CHECK(meter.add({}, {.times = {{2, {100, 0}}, {3, {500, 0}}}}, 1000));
  CHECK(!meter.add({}, {.times = {{2, {100, 500}}}}, 1000));
  CHECK(meter.total_us() == 600);
}

TEST_CASE("children that nobody waits for still add up") {
  CpuMeter meter;
  for (unsigned long pid = 3; pid < 103; ++pid) meter.add({}, {.times = {{pid, {30'000, 0}}}}, 30'000);
  CHECK(meter.total_us() == 2'000'000);
}

TEST_CASE("the throttle holds a spinner to its share") {
  Throttle throttle(250);
  std::uint64_t used_us = 0;
  for (int tick = 0; tick < 10'000; ++tick) {
    if (!throttle.is_stopped()) used_us += 10'000;
    throttle.account(used_us, 10'000);
  }
  CHECK(used_us / 100'000 == 250);
}

TEST_CASE("the throttle gives up on a workload that will not stay stopped") {
  Throttle throttle(250);
  std::uint64_t used_us = 0;
  while (used_us < 5'000'000 && throttle.account(used_us += 10'000, 10'000) != Throttle::Order::give_up) {
  }
  CHECK(used_us < 1'200'000);
}
