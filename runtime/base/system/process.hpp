// This process, and short-lived children of it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace remand {

class FdView;

// Nothing when the variable is unset or empty.
std::optional<std::string> environment_value(const char* name);
std::string current_directory();
// The path with every symlink followed, or nothing (see errno) when it cannot be reached.
std::optional<std::string> real_path(const std::string& path);
// What a symlink says, or nothing (see errno).
std::optional<std::string> link_text(const std::string& link);
// Like `real_path`, but the parts that do not exist yet are kept as written.
std::string real_path_so_far(const std::string& absolute);

// Maps one user and one group into the user namespace of `process` ("self" or a pid).
// False, with errno set, when the kernel refuses.
struct IdPair {
  uid_t user = 0;
  gid_t group = 0;
  bool operator==(const IdPair&) const = default;
};
bool map_single_id(const std::string& process, IdPair inside, IdPair outside);

// A walk holds descriptors for each level of a tree.
void raise_descriptor_limit();

// Lets this process read and write the caller's own files whatever their modes, for good, by entering
// a user namespace. It must have one thread. False when the host allows no such namespace.
bool gain_owner_capabilities();

// Runs `work` in a child that dies with this process, and returns its answer. An Error that it
// throws is thrown again here.
std::string run_in_child(const std::function<std::string()>& work);
// The same, for work that must leave the child able to write to `reply`.
std::string run_in_child_with(const std::function<std::string(FdView reply)>& work);

// Ends this process with the status, and then does `work` in another, which nobody waits for and which has no
// descriptor. The work may fail, or never start, without a word.
[[noreturn]] void exit_and_then(int status, const std::function<void()>& work);

}  // namespace remand
