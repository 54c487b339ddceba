// The options that name a manifest or override it.
#pragma once

#include "cli/arguments.hpp"
#include "manifest/load.hpp"
#include "plan/facts.hpp"

namespace remand {

std::vector<Option> with_manifest_options(std::vector<Option> options);
ManifestRequest manifest_request_from(const Arguments& arguments, const Caller& caller);

}  // namespace remand
