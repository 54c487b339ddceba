#include "syscalls/program.hpp"

#include <linux/seccomp.h>

#include <cstddef>
#include <cstdint>

namespace remand {
namespace {

// It reaches up to the next one's first number.
struct NumberRange {
  std::uint32_t first;
  std::uint32_t answer;
};

BpfProgram search_by_halves(std::span<const NumberRange> ranges) {
  if (ranges.size() == 1) return {BPF_STMT(BPF_RET | BPF_K, ranges[0].answer)};
  const std::size_t middle = ranges.size() / 2;
  const BpfProgram lower = search_by_halves(ranges.first(middle));
  const BpfProgram upper = search_by_halves(ranges.subspan(middle));
  const auto test = [&](std::size_t if_above, std::uint8_t if_below) -> sock_filter {
    return BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ranges[middle].first, static_cast<std::uint8_t>(if_above), if_below);
  };
  // A conditional jump has one byte for its length.
  BpfProgram program =
      lower.size() <= UINT8_MAX
          ? BpfProgram{test(lower.size(), 0)}
          : BpfProgram{test(0, 1), BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(lower.size()))};
  program.insert(program.end(), lower.begin(), lower.end());
  program.insert(program.end(), upper.begin(), upper.end());
  return program;
}

}  // namespace

BpfProgram answer_by_number(const std::map<std::uint32_t, std::uint32_t>& answers, std::uint32_t otherwise) {
  std::vector<NumberRange> ranges;
  for (std::uint32_t number = 0; number <= (answers.empty() ? 0 : answers.rbegin()->first + 1); ++number) {
    const auto found = answers.find(number);
    const std::uint32_t answer = found != answers.end() ? found->second : otherwise;
    if (ranges.empty() || ranges.back().answer != answer) ranges.push_back({number, answer});
  }
  BpfProgram program = search_by_halves(ranges);
  program.insert(program.begin(), sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
  return program;
}

BpfProgram chain(std::span<const sock_filter> first, std::span<const sock_filter> second) {
  BpfProgram joined(first.begin(), first.end());
  for (std::size_t at = 0; at < joined.size(); ++at) {
    if (joined[at].code != (BPF_RET | BPF_K) || joined[at].k != SECCOMP_RET_ALLOW) continue;
    joined[at] = BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(joined.size() - at - 1));
  }
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

}  // namespace remand
