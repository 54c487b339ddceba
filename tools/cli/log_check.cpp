#include "cli/log_check.hpp"

#include "cli/output.hpp"

namespace remand {

int report_log_check(const Json& id, const LogCheck& check, bool as_json) {
  if (as_json) {
    print_json(Json::object({{"id", id},
                             {"valid", !check.fault},
                             {"complete", check.has_ended},
                             {"records", check.records},
                             {"head", check.head},
                             {"fault", check.fault}}));
  } else if (check.fault) {
    print(cat("broken: ", printable_line(*check.fault), '\n'));
  } else {
    print(cat("the chain of ", counted(check.records, "record"), " is whole",
              check.has_ended ? "" : " so far; the sandbox runs or was interrupted", "\nhead ", check.head, '\n'));
  }
  return check.fault ? 1 : 0;
}

}  // namespace remand
