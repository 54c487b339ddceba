#include "blueprint/remembered_plan.hpp"

#include <algorithm>

#include "base/formats/packed.hpp"
#include "base/units.hpp"
#include "host/remembered.hpp"

namespace remand {

// Each names all the members, so that a new one does not compile until somebody has decided about it.
namespace step {

template <class Step>
requires std::same_as<Step, MakeDirectory> || std::same_as<Step, MakeLink>
void fields(Packing& packing, Step& step) {
  auto& [path, other] = step;
  packing.all(path, other);
}

template <class Step>
requires std::same_as<Step, MakeFile> || std::same_as<Step, BindSource> || std::same_as<Step, BindStaged>
void fields(Packing& packing, Step& step) {
  auto& [first, second, third] = step;
  packing.all(first, second, third);
}

void fields(Packing& packing, MakeWhiteout& step) {
  auto& [path] = step;
  packing.all(path);
}

void fields(Packing& packing, MountFilesystem& step) {
  auto& [type, options, path, attributes, lower] = step;
  packing.all(type, options, path, attributes, lower);
}

}  // namespace step

void fields(Packing& packing, Source& source) {
  auto& [path, idmapped] = source;
  packing.all(path, idmapped);
}

void fields(Packing& packing, AccessRule& rule) {
  auto& [path, access] = rule;
  packing.all(path, access);
}

void fields(Packing& packing, NetworkPlan& network) {
  auto& [ipv4_routes, ipv6_routes, redirects, redirect_rules] = network;
  packing.all(ipv4_routes, ipv6_routes, redirects, redirect_rules);
}

// The steps have all the rest. These go into the system call filter, and into the layers' folders.
void fields(Packing& packing, Grant& grant) { packing.all(grant.source.mode, grant.mode); }
void fields(Packing& packing, Layer& layer) { packing.all(layer.kind, layer.source); }

void fields(Packing& packing, Plan& plan) {
  [[maybe_unused]] auto& [ids, host_ids, grants, layers, cache_writes, sources, steps, access_rules, landlock_abi,
                          network, workspace, directory, environment, warnings, is_live, has_guest, is_remapped,
                          has_writable_root] = plan;
  packing.all(ids.user, ids.group, host_ids.user, host_ids.group, grants, layers, sources, steps, access_rules,
              landlock_abi, network, is_live, has_guest, is_remapped, has_writable_root);
}

std::string key_for_plan_of(const Manifest& manifest) {
  // Another build may pack a plan in another way.
  Status program{};
  if (::stat("/proc/self/exe", &program) != 0) return "";
  std::string key = cat("plan ", program.st_ino, ' ', to_nanoseconds(program.st_ctim), ' ', manifest.workspace.path,
                        '\0', manifest.owner.value_or(""), '\0', to_json(manifest).dump());
  for (const char* name : {"PATH", "HOME", "PWD"}) append(key, '\0', environment_value(name).value_or(""));
  return key;
}

std::string jail_form_of(const Plan& plan) { return Packing::pack(plan); }

bool recall_plan(Blueprint& blueprint) {
  const auto record =
      blueprint.memory_key.empty() ? std::nullopt : recall_survey(blueprint.state_directory, blueprint.memory_key);
  if (!record) return false;
  std::string layers_directory;
  Packing::unpack(*record, layers_directory, blueprint.plan);
  for (Source& source : blueprint.plan.sources) {
    if (source.path == layers_directory) source.path = blueprint.options.layers_directory;
  }
  return true;
}

void remember_plan(const Blueprint& blueprint) {
  if (blueprint.memory_key.empty()) return;
  const std::string record = Packing::pack(blueprint.options.layers_directory, blueprint.plan);
  // A copy takes far longer than a survey, and needs its masks. A large plan holds a git index, which soon changes.
  const auto is_overlay = [](const Layer& layer) { return layer.kind == Layer::Kind::overlay; };
  if (std::ranges::all_of(blueprint.plan.layers, is_overlay) && record.size() < 256 * kibibyte) {
    remember_survey(blueprint.state_directory, blueprint.memory_key, record);
  } else {
    forget_survey(blueprint.state_directory, blueprint.memory_key);
  }
}

}  // namespace remand
