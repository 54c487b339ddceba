#include "apply/staging.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"

namespace remand {
namespace {

// The edit and those below it.
std::span<const Edit> tree_at(const std::vector<Edit>& edits, std::size_t first) {
  const Edit& top = edits[first];
  const auto rest = std::span(edits).subspan(first);
  return {rest.begin(), std::find_if(rest.begin(), rest.end(), [&](const Edit& edit) {
            return edit.root != top.root || !is_within(edit.path, top.path);
          })};
}

Fingerprint fingerprint_as_seen(std::span<const Edit> tree, HostTrees& host) {
  const Edit& top = tree[0];
  if (std::any_of(tree.begin(), tree.end(),
                  [](const Edit& edit) { return edit.takes_hidden && edit.now.state.is_directory(); }))
    return fingerprint_tree(host.parent(top.root, top.path), std::string(name_of(top.path)));
  Fingerprint sum = 0;
  for (const Edit& edit : tree) {
    if (edit.now.state.exists()) sum += fingerprint_of(edit.now.status, &edit == &top ? "" : name_of(edit.path));
  }
  return sum;
}

int rank_of(const Step& step, const Edit& edit) {
  if (step.kind == Step::Kind::chmod) return 4;
  if (!edit.is_git_data) return 1;
  if (!contains('/' + edit.path, "/objects/")) return 2;
  return step.brings() ? 0 : 3;
}

class Stager {
 public:
  Stager(const PackReader& contents, Flusher& flusher) : contents_(contents), flusher_(flusher) {}

  // Makes the first edit, with those below it, and takes them off the list.
  void make(std::span<const Edit>& edits, const Dir& folder, const std::string& name) {
    const Edit& edit = edits[0];
    edits = edits.subspan(1);
    if (edit.wanted.is_file()) make_file(edit, folder, name);
    if (edit.wanted.is_symlink()) make_symlink(edit, folder, name);
    if (!edit.wanted.is_directory()) return;
    if ((edit.wanted.mode & S_IRWXU) != S_IRWXU) override_modes();
    if (::mkdirat(folder.number(), name.c_str(), 0700) != 0) fail_errno("cannot create ", printable(edit.path));
    const Dir directory = folder.child(name);
    while (!edits.empty() && is_below(edits[0].path, edit.path))
      make(edits, directory, std::string(name_of(edits[0].path)));
    // In a shared tree the bit is inherited, and the sandbox's layer may not have shown it.
    finish(edit, directory.fd(), edit.wanted.mode | (directory.status().st_mode & S_ISGID));
  }

 private:
  void make_symlink(const Edit& edit, const Dir& folder, const std::string& name) const {
    const std::string destination = contents_.load(edit.wanted.content);
    if (contains(destination, {"\0", 1})) fail(code::damaged, "the symlink ", printable(edit.path), " holds a NUL");
    if (::symlinkat(destination.c_str(), folder.number(), name.c_str()) != 0)
      fail_errno("cannot create ", printable(edit.path));
  }

  void make_file(const Edit& edit, const Dir& folder, const std::string& name) const {
    const Fd file = folder.try_open_file(name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (!file) fail_errno("cannot create ", printable(edit.path));
    const Content& content = edit.wanted.content;
    const auto check = [&](bool is_done) {
      if (!is_done) fail_errno("cannot write ", printable(edit.path));
    };
    if (edit.bytes) {
      check(try_write_all(file, *edit.bytes));
    } else {
      contents_.read_pieces(content, [&](std::uint64_t start, std::string_view piece) {
        check((content.holes == 0 || ::lseek(file.number(), static_cast<off_t>(start), SEEK_SET) >= 0) &&
              try_write_all(file, piece));
      });
      check(content.holes == 0 || ::ftruncate(file.number(), static_cast<off_t>(content.size)) == 0);
    }
    if (edit.now.state.is_file()) {
      const Fd old = folder.try_open_file(name_of(edit.path), O_RDONLY | O_NONBLOCK | O_NOCTTY);
      // Never for a setuid file, which would then run as somebody who did not make it.
      if (old && (edit.wanted.mode & (S_ISUID | S_ISGID)) == 0) inherit_attributes(old, file);
    }
    finish(edit, file, edit.wanted.mode);
  }

  void finish(const Edit& edit, FdView file, mode_t mode) const {
    if (::fchmod(file.number(), mode & 07777) != 0) fail_errno("cannot set the mode of ", printable(edit.path));
    flusher_.add_file(file);
  }

  const PackReader& contents_;
  Flusher& flusher_;
};

}  // namespace

std::vector<Step> steps_for(const EditList& list) {
  std::vector<Step> steps;
  for (std::size_t at = 0; at < list.edits.size();) {
    const Edit& edit = list.edits[at];
    if (edit.now.state.is_directory() && edit.wanted.is_directory()) {
      if ((edit.wanted.mode & S_IRWXU) != S_IRWXU) override_modes();
      steps.push_back({Step::Kind::chmod, edit.root, edit.path, at++, edit.now.state.mode, edit.wanted.mode});
      continue;
    }
    const auto tree = tree_at(list.edits, at);
    const auto kind = !edit.now.state.exists() ? Step::Kind::create
                      : edit.wanted.exists()   ? Step::Kind::replace
                                               : Step::Kind::remove;
    steps.push_back({kind, edit.root, edit.path, at, fingerprint_as_seen(tree, list.host)});
    at += tree.size();
  }
  std::stable_sort(steps.begin(), steps.end(), [&](const Step& a, const Step& b) {
    return rank_of(a, list.edits[a.slot]) < rank_of(b, list.edits[b.slot]);
  });
  return steps;
}

void stage_edits(const EditList& list, const Step& step, const Dir& folder, const std::string& name, Flusher& flusher) {
  auto edits = tree_at(list.edits, step.slot);
  Stager(list.set.contents, flusher).make(edits, folder, name);
}

}  // namespace remand
