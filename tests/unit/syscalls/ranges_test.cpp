#include <linux/seccomp.h>

#include <cerrno>
#include <random>

#include "catch.hpp"
#include "syscalls/program.hpp"
#include "syscalls/refusals.hpp"

using namespace remand;

namespace {

// By number. Zero allows the call.
using Errors = std::map<std::uint32_t, int>;

void check_each_number(const Errors& errors) {
  std::map<std::uint32_t, std::uint32_t> answers;
  for (const auto& [number, error] : errors)
    answers[number] = error == 0 ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | error;
  const BpfProgram program = answer_by_number(answers, SECCOMP_RET_ERRNO | ENOSYS);
  for (int number = -2; number < 1100; ++number) {
    const auto found = errors.find(number);
    INFO("call " << number);
    REQUIRE(error_for(program, {.nr = number}) == (found != errors.end() ? found->second : ENOSYS));
  }
}

}  // namespace

TEST_CASE("each call gets its own answer, and any other the default") {
  check_each_number({});
  check_each_number({{0, 0}});
  check_each_number({{7, EACCES}});
  const unsigned seed = GENERATE(range(0U, 20U));
  std::mt19937 random(seed);
  Errors errors;
  for (std::uint32_t number = 0; number < 500; ++number) {
    if (random() % 8 != 0) errors[number] = random() % 8 == 0 ? EACCES : 0;
  }
  check_each_number(errors);
}

TEST_CASE("answers that alternate need jumps of more than 255 instructions") {
  Errors errors;
  for (std::uint32_t number = 0; number < 1000; number += 2) errors[number] = 0;
  check_each_number(errors);
}
