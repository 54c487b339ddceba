// Hosts that the machine at hand is not.
#include "plan/plan.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "catch.hpp"

using namespace remand;

namespace {

constexpr mode_t folder = S_IFDIR | 0755;

HostFacts plain_host() {
  return {.caller = {{1000, 1000}, {1000, 1000}, "user", "/home/user"},
          .home = {"/home/user", folder},
          .landlock_abi = 6,
          .mounts = {{{"/project", folder}, "/project", MountMode::cow, "the workspace"}},
          .system = {{"/usr", folder}},
          .mode_at = [](const std::string&) { return std::optional(folder); }};
}

Grant::Means means_of_workspace(const HostFacts& facts) { return make_plan(facts, {}).grant_at("/project")->means; }

}  // namespace

TEST_CASE("a copy serves wherever an overlay cannot") {
  HostFacts facts = plain_host();
  CHECK(means_of_workspace(facts) == Grant::Means::overlay);
  SECTION("a mount below") { facts.mounts[0].source.has_mounts_below = true; }
  SECTION("another owner") { facts.mounts[0].source.has_foreign_owners = true; }
  SECTION("a rejected filesystem") { facts.refused_as_layer.insert("/project"); }
  SECTION("no idmapped mount") { facts.refused_idmap.insert("/project"); }
  CHECK(means_of_workspace(facts) == Grant::Means::copy);
}

TEST_CASE("a root without a merged /usr, and with a store, is rebuilt as it is") {
  HostFacts facts = plain_host();
  facts.system = {{"/bin", folder}, {"/lib", folder}, {"/nix/store", folder}};
  facts.links = {{"/run/current-system", "/nix/store/system"}};
  const Plan plan = make_plan(facts, {});
  for (const auto& tree : facts.system) CHECK(plan.grant_at(tree.path + "/x")->mode == MountMode::read_only);
  CHECK(plan.grant_at("/usr") == nullptr);
  CHECK(std::any_of(plan.steps.begin(), plan.steps.end(), [](const RootStep& any) {
    const auto* link = std::get_if<step::MakeLink>(&any);
    return link != nullptr && link->path == "root/run/current-system";
  }));
}

TEST_CASE("Landlock is left out where it would break renames or nested sandboxes") {
  HostFacts facts = plain_host();
  CHECK(!make_plan(facts, {}).access_rules.empty());
  CHECK(make_plan(facts, {.nested_sandboxes = true}).access_rules.empty());
  facts.landlock_abi = 1;
  CHECK(make_plan(facts, {}).access_rules.empty());
}

TEST_CASE("a read-only mount that leaves host sockets reachable is warned of") {
  HostFacts facts = plain_host();
  facts.mounts.push_back({{"/data", folder}, "/data", MountMode::read_only, "mounts[0]"});
  CHECK(make_plan(facts, {}).warnings.empty());
  facts.mounts[1].source.has_mounts_below = true;
  CHECK(contains(make_plan(facts, {}).warnings.at(0).text, "sockets and FIFOs in /data stay reachable"));
}

TEST_CASE("root without a stand-in may not nest sandboxes") {
  HostFacts facts = plain_host();
  facts.caller.ids = facts.caller.host_ids = {0, 0};
  CHECK(error_of([&] { make_plan(facts, {}); }).empty());
  CHECK(contains(error_of([&] { make_plan(facts, {.nested_sandboxes = true}); }), "/proc/sys"));
}
