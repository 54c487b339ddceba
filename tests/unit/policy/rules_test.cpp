#include <algorithm>
#include <random>

#include "base/error.hpp"
#include "catch.hpp"
#include "policy/dead_rules.hpp"
#include "policy/rule_book.hpp"

using namespace remand;

namespace {

Policy policy_of(const std::string& rules, const std::string& more = "") {
  return Policy::parse(cat('{', more, "\"rules\": [", rules, "]}"), "/test.json");
}

Action action_of(const std::string& text) {
  const Json json = Json::parse(text, "input", code::usage);
  return Action::parse(Field(json, "input"));
}

std::string rule(const std::string& id, const std::string& when, const std::string& then,
                 const std::string& more = "") {
  return cat(R"({"id": ")", id, R"(", "then": ")", then, R"(", "when": {)", when, '}', more, '}');
}

// "yes", "no" or "lacks".
std::string outcome(const std::string& test, const std::string& value, const std::string& then = "ask") {
  const RuleBook book({policy_of(rule("r", R"("action": "tool", "context.x": )" + test, then))});
  const Decision decision =
      book.decide(action_of(R"({"action": "tool", "tool": "t", "context": {"x": )" + value + "}}"));
  return decision.by.rule == nullptr ? "no" : decision.lacking.empty() ? "yes" : "lacks";
}

}  // namespace

TEST_CASE("each test holds on one side of its edge and not on the other") {
  const std::vector<std::array<std::string, 3>> cases{
      {R"("vip")", R"("vip")", R"("VIP")"},
      {"5", R"("5")", "6"},
      {"true", R"("true")", "false"},
      {R"(["a", "b"])", R"("b")", R"("ab")"},
      {R"("a*z")", R"("a/b/z")", R"("a/b/zz!")"},
      {R"({"eq": "a*"})", R"("a*")", R"("ab")"},
      {R"({"ne": 1})", "2", "1.0"},
      {R"({"not_in": ["a", "b"]})", R"("c")", R"("a")"},
      {R"({"glob": "v[0-9]?"})", R"("v1x")", R"("vx1")"},
      {R"({"glob": "*.txt"})", R"("a\u0000.txt")", R"("a.txt\u0000.sh")"},
      {R"({"contains": "ell"})", R"("hello")", R"(["hello"])"},
      {R"({"contains": ["a", "b"]})", R"(["b", "c", "a"])", R"(["a"])"},
      {R"({"contains_any": ["a", "b"]})", R"(["b"])", R"(["c"])"},
      {R"({"starts_with": ["a", "b"]})", R"(["a", "b", "c"])", R"(["b", "a"])"},
      {R"({"lt": "24h"})", R"("23h59m59s")", R"("1d")"},
      {R"({"lt": "24h"})", "86399", "86400"},
      {R"({"lte": "24h"})", R"("24h")", R"("24h1s")"},
      {R"({"gte": "0s"})", "0", R"("-1s")"},
      {R"({"gt": 9007199254740992})", "9007199254740993", "9007199254740992"},
      {R"({"gt": 0, "lte": 49.99})", R"("49.99")", "50"},
      {R"({"gt": "1MiB"})", "1048577", R"("1024KiB")"},
      {R"({"exists": false})", "null", "0"},
      {R"({"exists": true, "gt": 1})", "2", "null"},
  };
  for (const auto& [test, passing, failing] : cases) {
    INFO(test);
    CHECK(outcome(test, passing) == "yes");
    CHECK(outcome(test, failing) == "no");
  }
}

TEST_CASE("a value that cannot be judged is a denial that names its field") {
  for (const char* value : {"null", R"("soon")", R"("nan")", R"("")", R"({"a": 1})", R"([1, "x"])"})
    CHECK(outcome(R"({"lt": "24h"})", value, "allow") == "lacks");
  CHECK(outcome(R"({"ne": "a"})", "null", "allow") == "lacks");
  const RuleBook book({policy_of(rule("r", R"("program": "git", "context.tier": "vip")", "allow"))});
  const Action git = action_of(R"({"action": "exec", "program": "git"})");
  CHECK(book.decide(git).verdict == Verdict::deny);
  CHECK(contains(explain(book.decide(git), git), "context.tier"));
  CHECK(book.decide(action_of(R"({"action": "exec", "program": "ls"})")).verdict == Verdict::allow);
}

TEST_CASE("a list is read in the stricter way") {
  const std::string mixed = R"(["a@corp.example", "b@other.example"])";
  CHECK(outcome(R"("*@corp.example")", mixed, "allow") == "no");
  CHECK(outcome(R"("*@corp.example")", "[]", "allow") == "no");
  CHECK(outcome(R"("*@other.example")", mixed, "deny") == "yes");
  CHECK(outcome(R"({"lt": 5})", "[1, 9]", "allow") == "no");
  CHECK(outcome(R"({"lt": 5})", "[1, 9]", "deny") == "yes");
}

TEST_CASE("priority wins, then strictness, in any order of the rules") {
  Strings rules{rule("a", R"("tool": "t")", "allow"), rule("b", R"("tool": "t")", "ask"),
                rule("c", R"("tool": "t*")", "ask"), rule("d", R"("tool": "*")", "deny", R"(, "priority": -1)")};
  do {
    const RuleBook book({policy_of(join(rules, ","))});
    CHECK(book.decide(action_of(R"({"action": "tool", "tool": "t"})")).by.rule->id == "b");
    CHECK(book.decide(action_of(R"({"action": "tool", "tool": "u"})")).by.rule->id == "d");
  } while (std::next_permutation(rules.begin(), rules.end()));
}

TEST_CASE("the index never changes a decision") {
  std::mt19937 random(7);
  const auto pick = [&](const Strings& from) { return from[random() % from.size()]; };
  const Strings fields{"path", "args", "context.x"};
  const Strings tests{R"("a")",
                      R"(["a", "b"])",
                      R"("a*")",
                      R"("*b")",
                      R"("a/**")",
                      R"("**/b")",
                      R"(["b", "a*b"])",
                      R"({"ne": "a"})",
                      R"({"glob": "[ab]"})",
                      R"({"contains": "a"})",
                      R"({"contains": ["a", "b"]})",
                      R"({"contains_any": ["ab", "b"]})",
                      R"({"starts_with": ["a", "b"]})",
                      R"({"gt": 1})",
                      R"({"gte": 2, "lt": 3})",
                      R"({"lte": 2, "gt": 0, "gte": 1})",
                      R"({"lt": 2, "lte": "5s"})",
                      R"({"exists": false})"};
  const Strings values{R"("a")", R"("b")",      R"("ab")", R"("a/b")", R"(["a", "b"])", R"(["ab"])", "[]",     "2",
                       "null",   R"({"k": 1})", "1",       "3",        "[1, 3]",        "[2]",       R"("9s")"};
  for (int round = 0; round < 1500; ++round) {
    const std::size_t first = random() % 3;
    const std::string when = cat(R"("action": "tool", ")", fields[first], "\": ", pick(tests), ", \"",
                                 fields[(first + 1) % 3], "\": ", pick(tests));
    const RuleBook book({policy_of(rule("r", when, pick(verdict_names())))});
    const PolicyRule& only = book.policies()[0].rules[0];
    for (int trial = 0; trial < 10; ++trial) {
      const std::string input = cat(R"({"action": "tool", "tool": "t", "path": )", pick(values),
                                    ", \"args\": ", pick(values), ", \"context.x\": ", pick(values), '}');
      const Action action = action_of(input);
      const bool could_match =
          std::none_of(only.conditions.begin(), only.conditions.end(), [&](const Condition& condition) {
            Operand operand;
            operand.value = action.facts.find(condition.field);
            return operand.check(condition, only.reading()) == Truth::no;
          });
      INFO(when << " on " << input);
      REQUIRE((book.decide(action).by.rule != nullptr) == could_match);
    }
  }
}

TEST_CASE("a wider rollout only adds keys, and no key means enforced") {
  const Policy few = policy_of("", R"("rollout": 10,)");
  const Policy many = policy_of("", R"("rollout": 50,)");
  int enforced = 0;
  for (int key = 0; key < 2000; ++key) {
    Facts facts;
    facts.add_text("key", cat(key));
    enforced += few.is_enforced_for(facts) ? 1 : 0;
    REQUIRE((!few.is_enforced_for(facts) || many.is_enforced_for(facts)));
  }
  CHECK((enforced > 150 && enforced < 250));
  CHECK(few.is_enforced_for({}));
}

TEST_CASE("rules that can never match are found, and their near misses are not") {
  const auto is_dead = [](const std::string& when, const std::string& other = R"("tool": "other")") {
    const auto dead = find_dead_rules(policy_of(rule("r", when, "allow") + ',' + rule("o", other, "deny")));
    return !dead.empty() && dead[0].id == "r";
  };
  CHECK(is_dead(R"("context.n": {"gt": 5, "lt": 5})"));
  CHECK(!is_dead(R"("context.n": {"gte": 5, "lte": 5})"));
  CHECK(is_dead(R"("context.n": {"in": [1, 2], "gt": 2})"));
  CHECK(is_dead(R"("context.n": {"exists": false, "eq": 1})"));
  CHECK(is_dead(R"("tool": [])"));
  CHECK(is_dead(R"("action": "exec", "host": "a.example")"));
  CHECK(is_dead(R"("program": "/usr/bin/git")"));
  CHECK(is_dead(R"("tool": "get_a", "context.n": {"lt": 3})", R"("tool": "get_*", "context.n": {"lte": 3})"));
  CHECK(!is_dead(R"("tool": "get_a", "context.n": {"lte": 3})", R"("tool": "get_*", "context.n": {"lt": 3})"));
}
