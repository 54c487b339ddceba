// libgit2 is only ever given bytes. It opens no repository, so it reads no setting of the workload's.
#pragma once

namespace remand {

// Does its work once.
void start_libgit2();
// Throws for a negative result.
void check_libgit2(int result);

}  // namespace remand
