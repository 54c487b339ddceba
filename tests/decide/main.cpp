// Times the rule engine for tests/bench: `decide POLICY INPUT...` prints, for each input, its decision, its rule
// and the median nanoseconds of one decision.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/error.hpp"
#include "policy/rule_book.hpp"

int main(int argc, char** argv) try {
  using namespace remand;
  constexpr int batch = 200;
  const Strings words(argv + 1, argv + argc);
  const RuleBook book({Policy::parse(read_document(words.at(0)), words.at(0))});
  for (auto text = words.begin() + 1; text != words.end(); ++text) {
    const Json input = Json::parse(*text, "input", code::usage);
    const Action action = Action::parse(Field(input, "input"));
    std::vector<std::chrono::nanoseconds> samples;
    Decision decision;
    while (samples.size() < 501) {
      const auto started = std::chrono::steady_clock::now();
      for (int turn = 0; turn < batch; ++turn) decision = book.decide(action);
      samples.push_back((std::chrono::steady_clock::now() - started) / batch);
    }
    std::sort(samples.begin(), samples.end());
    std::puts(cat(name_of(decision.verdict), ' ', decision.by.rule != nullptr ? decision.by.rule->id : "-", ' ',
                  samples[250].count())
                  .c_str());
  }
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
