#include "blueprint/blueprint.hpp"

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/path.hpp"
#include "blueprint/remembered_plan.hpp"
#include "blueprint/tier.hpp"
#include "host/locate.hpp"
#include "host/survey.hpp"
#include "image/guest_chroot.hpp"
#include "image/survey.hpp"
#include "jail/restarts.hpp"
#include "manifest/budget_keys.hpp"
#include "syscalls/compile.hpp"
#include "syscalls/shipped.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

Blueprint begin_blueprint(Manifest manifest, const Caller& caller, const Store& store,
                          const std::optional<std::string>& live_id) {
  Blueprint blueprint{.id = live_id ? *live_id : random_hex(6),
                      .state_directory = store.path(),
                      .manifest = std::move(manifest),
                      .facts = {.caller = caller}};
  if (live_id) blueprint.manifest.network.can_grow = true;
  const SyscallChoice& syscalls = blueprint.manifest.syscalls;
  blueprint.profile =
      syscalls.text ? compile_profile_file(*syscalls.text, syscalls.name) : shipped_profile(syscalls.name);
  blueprint.options = {blueprint.manifest.snapshot, blueprint.profile.nested,
                       join_path(store.folder_path(blueprint.id), layers_folder_name), live_id.has_value()};
  return blueprint;
}

void survey_and_plan(Blueprint& blueprint) {
  const KnownPaths known_paths;
  blueprint.facts = survey_host(blueprint.manifest, blueprint.facts.caller, blueprint.state_directory);
  if (blueprint.manifest.image)
    survey_image(ImageStore(blueprint.state_directory), blueprint.manifest, blueprint.facts);
  fit_to_tier(blueprint);
  // The loader complains of a library that it cannot find, and a nested sandbox need not show it.
  if (!blueprint.options.has_guest && !blueprint.profile.nested) provide_restarts(blueprint.facts);
  if (blueprint.options.has_guest) provide_guest_chroot(blueprint.facts);
  blueprint.plan = make_plan(blueprint.facts, blueprint.options);
}

void choose_limits(Blueprint& blueprint) {
  blueprint.limits = limits_for(blueprint.manifest.budgets, host_memory());
  Limits& limits = blueprint.limits;
  if (!blueprint.manifest.budgets.memory_bytes && blueprint.most_default_memory_bytes)
    limits.memory_bytes = std::min(limits.memory_bytes, *blueprint.most_default_memory_bytes);
  // A task's one command lasts as long as its sandbox.
  if (!blueprint.options.is_live && limits.lifetime_ms)
    limits.wall_ms = std::min(*limits.lifetime_ms, limits.wall_ms.value_or(UINT64_MAX));
  const Tier::Obstacle obstacle = tier_of(blueprint.manifest).to_cgroups;
  blueprint.cgroup = obstacle.empty() ? find_cgroup_offer() : CgroupOffer{.obstacle = std::string(obstacle)};
  if (!blueprint.cgroup) do_without_cgroup(blueprint, std::string(blueprint.cgroup.obstacle));
}

}  // namespace

Blueprint make_blueprint(Manifest manifest, const Caller& caller, const Store& store,
                         const std::optional<std::string>& live_id) {
  Blueprint blueprint = begin_blueprint(std::move(manifest), caller, store, live_id);
  survey_and_plan(blueprint);
  choose_limits(blueprint);
  return blueprint;
}

Blueprint guess_blueprint(Manifest manifest, const Caller& caller, const Store& store) {
  Blueprint blueprint = begin_blueprint(std::move(manifest), caller, store, std::nullopt);
  // A guest's programs are chosen by the survey, and init inherits them.
  if (tier_of(blueprint.manifest).make_guest == nullptr) blueprint.memory_key = key_for_plan_of(blueprint.manifest);
  blueprint.is_guess = recall_plan(blueprint);
  if (!blueprint.is_guess) survey_and_plan(blueprint);
  choose_limits(blueprint);
  return blueprint;
}

bool check_guess(Blueprint& blueprint) {
  const std::string guess = jail_form_of(blueprint.plan);
  const std::vector<Warning> of_limits = std::move(blueprint.facts.warnings);
  survey_and_plan(blueprint);
  for (auto* warnings : {&blueprint.facts.warnings, &blueprint.plan.warnings})
    warnings->insert(warnings->end(), of_limits.begin(), of_limits.end());
  blueprint.is_guess = false;
  const bool was_right = jail_form_of(blueprint.plan) == guess;
  if (was_right) blueprint.memory_key.clear();
  return was_right;
}

void do_without_cgroup(Blueprint& blueprint, const std::string& obstacle) {
  if (blueprint.cgroup.source == CgroupOffer::Source::named)
    fail(code::setup_failed, "cannot use REMAND_CGROUP: ", obstacle);
  if (blueprint.manifest.budgets.require_cgroup)
    fail(code::setup_failed, "budgets.require_cgroup is set, and there is no cgroup: ", obstacle,
         ". `remand doctor` gives the remedy");
  if (blueprint.cgroup) blueprint.cgroup = {.obstacle = obstacle};
  const bool is_asked_for = blueprint.manifest.budgets.memory_bytes.has_value();
  // In both, because a launch may plan again from the facts.
  const auto warn = [&](const Warning& warning) {
    blueprint.facts.warnings.push_back(warning);
    blueprint.plan.warnings.push_back(warning);
  };
  if (blueprint.profile.nested) {
    warn({"without a cgroup, the memory budget cannot see into a tmpfs or an IPC namespace that a nested sandbox makes",
          is_asked_for ? Warning::Shown::always : Warning::Shown::never});
  }
  // A virtual machine's buffers are in its own memory, which is counted.
  if (blueprint.accelerator) return;
  if (is_asked_for && blueprint.plan.has_guest) {
    warn({"a watchdog enforces the memory budget, and cannot count the buffers of TCP and UDP sockets"});
  } else if (is_asked_for) {
    warn(
        {cat("a watchdog enforces the memory budget, and cannot count pipe and socket buffers, or shared memory that "
             "is neither open nor resident in a process. There is no cgroup: ",
             obstacle)});
  }
}

Strings describe_budgets(const Blueprint& blueprint) {
  Budgets budgets = blueprint.manifest.budgets;
  const Json declared = to_json(budgets);
  budgets.memory_bytes = blueprint.limits.memory_bytes;
  budgets.processes = blueprint.limits.processes;
  if (blueprint.manifest.network.opens_anything()) budgets.connections = blueprint.limits.connections;
  Json limits = to_json(budgets);
  if (!budgets.disk_bytes) limits.set("disk", "a floor of free space");
  auto mechanisms = describe_enforcement(blueprint).budgets;
  Strings lines;
  for (const auto& key : limits.keys()) {
    const std::string& mechanism = mechanisms[key];
    lines.push_back(
        cat(key, ": ", limits[key].is(Json::Kind::string) ? limits[key].text() : limits[key].dump(),
            mechanism.empty() ? "" : cat("  (", declared.find(key) != nullptr ? "" : "default, ", mechanism, ')')));
  }
  return lines;
}

Budgets default_budgets() {
  const Limits limits = limits_for({}, host_memory());
  Budgets defaults{
      .memory_bytes = limits.memory_bytes, .processes = limits.processes, .connections = limits.connections};
  defaults.idle_ms = limits.idle_ms;
  return defaults;
}

Enforcement describe_enforcement(const Blueprint& blueprint) {
  const Plan& plan = blueprint.plan;
  const Caller& caller = blueprint.facts.caller;
  const Grant& workspace = *plan.grant_at(plan.workspace);
  const bool is_layered = workspace.mode == MountMode::cow || workspace.mode == MountMode::scratch;
  const std::string counter = blueprint.cgroup ? "cgroup" : "watchdog";
  const Tier& tier = tier_of(blueprint.manifest);
  Enforcement enforcement{
      .isolation = tier.name(),
      .accelerator = blueprint.accelerator,
      .execs = std::string(tier.exec_source),
      .syscalls = blueprint.manifest.syscalls.name,
      .identity = caller.is_root_on_host() ? "root"
                  : caller.is_remapped()   ? "stand-in"
                                           : "caller",
      .budgets = {{"wall", "supervisor"},
                  {"cpu_time", counter},
                  {"cpus", blueprint.cgroup.has_cpu ? "cgroup" : "watchdog"},
                  {"memory", counter},
                  // The kernel exempts the host's root from RLIMIT_NPROC.
                  {"processes", blueprint.cgroup || caller.is_root_on_host() || plan.has_guest ? counter : "rlimit"},
                  {"disk", "watchdog"},
                  {"output", "supervisor"},
                  {"idle", "supervisor"},
                  {"lifetime", "supervisor"},
                  {"upload", "gateway"},
                  {"download", "gateway"},
                  {"connections", "gateway"}}};
  if (!plan.access_rules.empty()) enforcement.landlock = plan.landlock_abi;
  if (is_layered) enforcement.snapshot = workspace.means == Grant::Means::copy ? "copy" : "overlay";
  return enforcement;
}

Strings warnings_shown(const Blueprint& blueprint, Warning::Shown when) {
  Strings texts;
  for (const Warning& warning : blueprint.plan.warnings) {
    if (warning.shown == when) texts.push_back(warning.text);
  }
  return texts;
}

}  // namespace remand
