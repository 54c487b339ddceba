// From edits to the steps of a transaction, and the files that those bring.
#pragma once

#include <span>

#include "apply/edits.hpp"

namespace remand {

// A step's slot is the index of its first edit. Objects come first and go last, and refs move after
// the files, so git on the host never meets a ref without its objects.
std::vector<Step> steps_for(const EditList& list);

// Builds what the step brings, under `name` in `folder`.
void stage_edits(const EditList& list, const Step& step, const Dir& folder, const std::string& name, Flusher& flusher);

}  // namespace remand
