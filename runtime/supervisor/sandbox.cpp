#include "supervisor/sandbox.hpp"

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/units.hpp"
#include "blueprint/remembered_plan.hpp"
#include "blueprint/tier.hpp"
#include "denials/budget_denials.hpp"
#include "doctor/diagnosis.hpp"
#include "store/secrets_mark.hpp"
#include "store/trash.hpp"
#include "trees/layers.hpp"

namespace remand {
namespace {

// True when the refusals are news, so that another plan will differ.
bool learn(const Refusals& refusals, HostFacts& facts) {
  const std::size_t known = facts.refused_as_layer.size() + facts.refused_idmap.size();
  facts.refused_as_layer.insert(refusals.as_layer.begin(), refusals.as_layer.end());
  facts.refused_idmap.insert(refusals.idmap.begin(), refusals.idmap.end());
  return facts.refused_as_layer.size() + facts.refused_idmap.size() > known;
}

Refusals overlays_of(const Plan& plan) {
  Refusals refusals;
  for (const auto& layer : plan.layers) {
    if (layer.kind == Layer::Kind::overlay) refusals.as_layer.push_back(layer.source);
  }
  return refusals;
}

std::optional<ImageUsed> image_used(const Blueprint& blueprint) {
  const ImageChoice& image = blueprint.manifest.image;
  return image ? std::optional(ImageUsed{image.reference, image.digest}) : std::nullopt;
}

void set_manifest(SandboxRecord& record, const Blueprint& blueprint) {
  record.manifest = to_json(blueprint.manifest);
  record.manifest_files = to_json(blueprint.manifest.files).as<std::vector<RecordedFile>>();
  record.workspace = blueprint.facts.mounts.at(0).source.path;
}

}  // namespace

SandboxRecord make_record(const Blueprint& blueprint, const Requester& requester) {
  SandboxRecord record{.id = blueprint.id,
                       .started_ns = wall_clock_ns(),
                       .labels = requester.about.labels,
                       .owner = requester.owner,
                       .command = requester.command,
                       .key = requester.key};
  set_manifest(record, blueprint);
  const std::string& directory = blueprint.plan.directory;
  record.directory = is_within(directory, record.workspace) ? relative_to(directory, record.workspace) : directory;
  return record;
}

Json describe_start(const Blueprint& blueprint, const Requester& requester) {
  Json start = Json::object({{"version", audit_format_version},
                             {"remand", REMAND_VERSION},
                             {"uid", blueprint.facts.caller.ids.user},
                             {"owner", requester.owner},

                             {"manifest", to_json(blueprint.manifest)},
                             {"manifest_files", to_json(blueprint.manifest.files)}});
  if (const auto image = image_used(blueprint)) start.set("image", *image);
  if (requester.key) start.set_bytes("key", *requester.key);
  return start.merge(requester.about).merge(requester.notes);
}

void list_sandbox(const Store& store, const Blueprint& blueprint, const Requester& requester) {
  const std::string& workspace = blueprint.facts.mounts.at(0).source.path;
  store.list_under(workspace, blueprint.id);
  if (requester.directory != workspace && !blueprint.manifest.workspace.origin.empty())
    store.list_under(requester.directory, blueprint.id);
}

Sandbox::Sandbox(const Store& store, Blueprint blueprint, const Requester& requester,
                 std::optional<SandboxFolder> folder)
    : blueprint_(std::move(blueprint)), folder_(folder ? std::move(*folder) : store.create(blueprint_.id)) {
  try {
    blueprint_.profile.traces = requester.traces;
    if (blueprint_.is_guess) build_on_guess();
    record_ = folder ? folder_.record() : make_record(blueprint_, requester);
    start(store, requester);
  } catch (const Error&) {
    if (folder) throw;
    jail_.reset();
    store.remove(folder_);
    throw;
  }
}

void Sandbox::start(const Store& store, const Requester& requester) {
  const Tier& tier = tier_of(blueprint_.manifest);
  if (requester.traces) tier.require("--trace", tier.to_tracing);
  try {
    start_jail(store, requester);
  } catch (const Error& error) {
    jail_.reset();
    throw Error(error.code(), cat(error.what(), explain_failed_launch()));
  }
  caches_.emplace(blueprint_.facts, blueprint_.plan, jail_->root());
  if (guest_) {
    guest_->await_ready();
    jail_->hand_commands_to(guest_->commands());
  }
  memory_.emplace(blueprint_.plan, jail_->root());
  // Last, because this fetches the secrets, and each init is a copy of this process.
  network_ = std::make_unique<Network>(blueprint_, *jail_, *audit_, requester.owner);
  network_->observe_secrets([this] {
    if (!secret_guard_) secret_guard_.emplace(folder_, jail_->init());
    secret_guard_->renew(network_->secrets());
  });
  network_->ask_of_sockets(guest_.get());
  if (requester.traces) trace_ = std::make_unique<Trace>(blueprint_, *audit_);
  if (!blueprint_.manifest.policies.empty() || !blueprint_.manifest.ceiling_policies.empty())
    enforcer_ = std::make_unique<PolicyEnforcer>(
        blueprint_, PolicyEnforcer::Identity{store.path(), requester.owner, requester.key, requester.context}, *audit_,
        *network_);
  audit_->observe([this](std::string_view type, const Json& fields) {
    if (trace_) trace_->handle(type, fields);
    if (enforcer_) enforcer_->handle(type, fields);
  });
}

std::vector<Denial> Sandbox::infer_denials(const Strings& complaints, const Strings& missed_paths,
                                           const std::string& directory, std::optional<CommandNumber> command) {
  if (trace_) return {};
  std::vector<Denial> denials = explain_complaints(blueprint_, complaints, directory);
  for (const std::string& path : denials.empty() ? missed_paths : Strings()) {
    if (auto denial = explain_path(blueprint_, path, Intent::read))
      denials.emplace_back(std::move(*denial)).details.set("inferred", true);
  }
  for (Denial& denial : denials) {
    const Denial cleaned = Denial::from_json(network_->secrets().redacted(to_json(denial)));
    denial = {denial.action, cleaned.target, cleaned.reason, cleaned.grant, denial.details};
    network_->denials().add(denial, command);
  }
  return denials;
}

void Sandbox::record_manifest() {
  set_manifest(record_, blueprint_);
  folder_.save(record_);
}

// Init starts while the layers are created here.
void Sandbox::begin_jail() {
  Plan& plan = blueprint_.plan;
  // Init opens this folder at once, and looks into it only when it builds.
  if (!plan.layers.empty()) folder_.dir.make_child(layers_folder_name);
  JailBounds bounds = prepare_bounds();
  if (plan.has_guest) guest_ = tier_of(blueprint_.manifest).make_guest(blueprint_);
  bounds.launcher = guest_.get();
  jail_ = std::make_unique<Jail>(plan, blueprint_.profile, bounds);
  const auto owner = plan.is_remapped ? std::optional(plan.host_ids) : std::nullopt;
  for (auto& warning : create_layers(folder_.dir, plan.layers, owner))
    plan.warnings.push_back({std::move(warning), Warning::Shown::always});
  // A job's cgroup is made with the job.
  jail_->build(cgroup_ || guest_ ? std::nullopt : std::optional(job_traits(plan.is_live)));
}

// Init makes its mounts while the host is surveyed. Nothing runs in them unless the survey leads to the very same.
void Sandbox::build_on_guess() {
  try {
    if (can_hold_overlay(folder_.dir)) begin_jail();
  } catch (const Error&) {
    // If the guess is not to blame, the next try meets it again.
    jail_.reset();
  }
  if (check_guess(blueprint_) && jail_) return;
  jail_.reset();
  remove_layers(folder_);
}

// Init makes its mounts while the records are written.
void Sandbox::start_jail(const Store& store, const Requester& requester) {
  HostFacts& facts = blueprint_.facts;
  Plan& plan = blueprint_.plan;
  while (!jail_ && !can_hold_overlay(folder_.dir) && learn(overlays_of(plan), facts))
    plan = make_plan(facts, blueprint_.options);
  for (;;) {
    if (!jail_) begin_jail();
    record_.layers = to_json(plan.layers);
    folder_.save(record_);
    if (!audit_) {
      write_first_records(store, requester);
      remember_plan(blueprint_);
    }
    const auto refusals = jail_->await_ready();
    if (!refusals) return;

    jail_.reset();
    if (!plan.is_live) folder_.dir.remove_tree(record_file_name);
    remove_layers(folder_);
    if (!learn(*refusals, facts)) fail(code::setup_failed, "the kernel refuses a mount that has no alternative");
    plan = make_plan(facts, blueprint_.options);
  }
}

JobTraits Sandbox::job_traits(bool has_reaper) const {
  // A profile of the user's own may lack the calls that launching makes.
  return {.has_reaper = has_reaper, .filters_first = !blueprint_.manifest.syscalls.text};
}

JailBounds Sandbox::prepare_bounds() {
  const Limits& limits = blueprint_.limits;
  try {
    if (blueprint_.cgroup && !cgroup_) blueprint_.cgroup = claim(blueprint_.cgroup);
    if (blueprint_.cgroup) cgroup_.emplace(blueprint_.cgroup, folder_.id, limits, blueprint_.plan.host_ids);
  } catch (const Error& error) {
    do_without_cgroup(blueprint_, error.what());
  }
  if (!cgroup_) return {tmpfs_backstop(limits), process_backstop(limits)};
  if (blueprint_.manifest.budgets.require_cgroup && limits.millicpus && !cgroup_->limits_cpus())
    fail(code::setup_failed,
         "budgets.require_cgroup is set, and the cpu controller that budgets.cpus needs is not delegated. `remand "
         "doctor` gives the remedy");
  return {tmpfs_backstop(limits), 0, cgroup_->init_cgroup(), cgroup_->user_namespace(), cgroup_->cgroup_namespace()};
}

void Sandbox::write_first_records(const Store& store, const Requester& requester) {
  if (!requester.key) list_sandbox(store, blueprint_, requester);
  audit_.emplace(folder_.dir, folder_.id).record("start", describe_start(blueprint_, requester));
}

WatchedSandbox Sandbox::to_watch() {
  return {.init = jail_->init(),
          .root = jail_->root(),
          .system_v_table = jail_->system_v_table(),
          .state = folder_.dir.fd(),
          .layers = blueprint_.options.layers_directory,
          .cgroup = cgroup(),
          .signal_all = [this](int number) { jail_->signal_all(number); },
          .logged_bytes = [this, before = audit_->bytes_added()] { return audit_->bytes_added() - before; },
          .guest = guest_.get()};
}

void Sandbox::log_overrun(const Overrun& overrun, std::optional<CommandNumber> command) {
  Json record = Json::object({{"budget", overrun.budget},
                              {"limit", overrun.limit},
                              {"used", overrun.used},
                              {"mechanism", describe_enforcement(blueprint_).budgets[overrun.budget]}});
  audit_->record("budget", command ? record.set("command", *command) : record);
  network_->denials().add(explain_overrun(overrun), command);
}

SandboxInfo Sandbox::info() const {
  SandboxInfo info{folder_.id, record_.key, {}, {join_path(folder_.path, audit_file_name), audit_->head()}};
  for (const Warning& warning : blueprint_.plan.warnings) info.warnings.push_back(warning.text);
  return info;
}

Accounts Sandbox::accounts(const DenialTally* of_command) const {
  Accounts accounts = network_->describe(of_command);
  if (trace_) accounts.trace = trace_->describe();
  accounts.limits = blueprint_.limits;
  accounts.enforcement = describe_enforcement(blueprint_);
  accounts.image = image_used(blueprint_);
  return accounts;
}

ThrownPlaces Sandbox::thrown_places() const {
  ThrownPlaces places = thrown_layers(folder_.dir, blueprint_.plan.layers);
  if (memory_) memory_->add_to(places);
  return places;
}

Discarded Sandbox::discarded() const {
  const Plan& plan = blueprint_.plan;
  const bool has_more = memory_ && memory_->has_more_files();
  return list_discarded(has_more ? thrown_places() : thrown_layers(folder_.dir, plan.layers), plan, blueprint_.facts);
}

JailUsage Sandbox::halt() {
  if (enforcer_) enforcer_->close();
  if (cgroup_) cgroup_->kill_workload();
  const JailUsage usage = jail_->stop();
  network_->close();
  // What init has reaped there is a kernel, with its start.
  return guest_ ? JailUsage() : usage;
}

SealedChanges Sandbox::finish(Ending ending, bool leaves_trash) {
  const bool has_filled_disk = ending.exit.budget == "disk";
  if (caches_ && !has_filled_disk) caches_->keep(folder_.dir, memory_->has_more_files());
  caches_.reset();
  const auto find_secrets = [this](const ChangeSet& set) { return network_->secrets().find_in(set); };
  // Init is unmounting meanwhile. An overlay that nothing uses does not look at its layers again.
  SealedChanges sealed = seal_and_log(folder_, record_, *audit_, std::move(ending), thrown_places(), find_secrets);
  // Layers that may hold a secret, or that take the room which the next command needs, are gone when this returns. So
  // are a few files, which takes moments: whoever looks through the state directory next meets none that is vanishing.
  constexpr std::size_t many_entries = 1000;
  const std::size_t entries = sealed.set.entries.size();
  const bool may_wait = leaves_trash && !secret_guard_ && !has_filled_disk &&
                        (entries >= many_entries || (entries == 0 && !record_.is_live()));
  if (secret_guard_) remove_secrets_mark(folder_);
  secret_guard_.reset();
  if (!may_wait || !move_layers_to_trash(folder_)) remove_layers(folder_);
  // A cgroup can be removed only once it is empty, and a guest's kernel may be slow to die.
  if (!cgroup_ && !guest_) jail_->abandon();
  memory_.reset();
  jail_.reset();
  cgroup_.reset();
  return sealed;
}

}  // namespace remand
