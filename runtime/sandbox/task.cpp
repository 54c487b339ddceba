#include "sandbox/task.hpp"

#include "base/path.hpp"
#include "sandbox/command.hpp"

namespace remand {
namespace {

void set_stream(Json& result, std::string_view name, const Capture& capture) {
  result.set_bytes(name, capture.text()).set(cat(name, "_truncated"), capture.omitted() != 0);
  if (capture.omitted() != 0) result.set(cat(name, "_omitted_bytes"), capture.omitted());
}

Json warnings_of(const Plan& plan) {
  Json warnings = Json::array();
  for (const auto& warning : plan.warnings) warnings.push(warning.text);
  return warnings;
}

}  // namespace

TaskReport run_task(Sandbox& sandbox, const Strings& argv, bool capture) {
  Command command(sandbox, argv, capture);
  command.await_end();
  TaskReport report{.outcome = command.finish(sandbox.halt())};

  const Json how = describe_outcome(report.outcome)
                       .set("usage", describe_usage(report.outcome))
                       .set("limits", to_json(sandbox.blueprint().limits))
                       .set("enforcement", describe_enforcement(sandbox.blueprint()))
                       .merge(sandbox.network().describe());
  report.sealed = sandbox.finish(how);

  report.notices = sandbox.network().notices();
  const auto explanation = explain_outcome(report.outcome);
  if (explanation) report.notices.push_back(*explanation);
  const Json audit =
      Json::object({{"path", join_path(sandbox.folder().path, audit_file_name)}, {"head", sandbox.audit().head()}});
  report.summary = Json::object({{"version", result_format_version}, {"id", sandbox.folder().id}});
  report.summary.merge(how)
      .set("error", {})
      .set("message", explanation)
      .set("digest", report.sealed.set.digest)
      .set("apply", {})
      .set("warnings", warnings_of(sandbox.blueprint().plan))
      .set("audit", audit);
  return report;
}

Json describe_task(const TaskReport& report, bool captured) {
  Json result = report.summary;
  if (captured) {
    set_stream(result, "stdout", report.outcome.output);
    set_stream(result, "stderr", report.outcome.errors);
  }
  result.set("changes", to_json(report.sealed.set, report.sealed.changes));
  return result;
}

}  // namespace remand
