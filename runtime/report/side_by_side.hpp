// A file's hunks as a table of two columns, with the changed words marked.
#pragma once

#include "report/markup.hpp"
#include "review/change.hpp"
#include "review/hunks.hpp"

namespace remand {

void write_side_by_side(Markup& page, const Change& change, const std::vector<Hunk>& hunks);

}  // namespace remand
