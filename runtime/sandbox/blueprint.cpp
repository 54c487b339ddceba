#include "sandbox/blueprint.hpp"

#include "base/digest.hpp"
#include "base/path.hpp"
#include "changes/layers.hpp"
#include "host/survey.hpp"
#include "syscalls/compile.hpp"
#include "syscalls/shipped.hpp"

namespace remand {

Blueprint make_blueprint(Manifest manifest, const Caller& caller, const Store& store) {
  Blueprint blueprint{.id = random_hex(6), .manifest = std::move(manifest)};
  const SyscallChoice& syscalls = blueprint.manifest.syscalls;
  blueprint.profile =
      syscalls.text ? compile_profile_file(*syscalls.text, syscalls.name) : shipped_profile(syscalls.name);
  blueprint.facts = survey_host(blueprint.manifest, caller, store.path());
  blueprint.options = {blueprint.manifest.snapshot, blueprint.profile.nested,
                       join_path(store.folder_path(blueprint.id), layers_folder_name)};
  blueprint.plan = make_plan(blueprint.facts, blueprint.options);
  return blueprint;
}

Json describe_enforcement(const Blueprint& blueprint) {
  const Plan& plan = blueprint.plan;
  const Caller& caller = blueprint.facts.caller;
  const Grant& workspace = *plan.grant_at(plan.workspace);
  const bool is_layered = workspace.mode == MountMode::cow || workspace.mode == MountMode::scratch;
  return Json::object(
      {{"isolation", "namespaces"},
       {"syscalls", blueprint.manifest.syscalls.name},
       {"landlock", plan.access_rules.empty() ? Json() : Json(plan.landlock_abi)},
       {"identity", caller.is_root_on_host() ? "root"
                    : caller.is_remapped()   ? "stand-in"
                                             : "caller"},
       {"snapshot", !is_layered ? Json() : Json(workspace.means == Grant::Means::copy ? "copy" : "overlay")},
       {"wall", "supervisor"},
       {"output", "supervisor"}});
}

}  // namespace remand
