"""Apply and undo on plain files: all or nothing, never over a newer edit, and exactly reversible."""
import fcntl
import os
import shutil
import tempfile

import pytest
from harness import snapshot, wait_until, write
from review_helpers import identities, lines, litter, paused, resume

AWKWARD = r"""
rm -rf gone; rm -rf again; mkdir again; echo new > again/new
rm file-to-dir; mkdir file-to-dir; echo in > file-to-dir/in
rm -r dir-to-file; echo file > dir-to-file
rm -r dir-to-link; ln -s again dir-to-link
rm link-to-file; echo plain > link-to-file
mkdir -p empty/deeper; rmdir was-empty
chmod 755 script; chmod 700 private; chmod 000 locked
mkdir sealed; echo x > sealed/x; chmod 555 sealed
chmod u+w read-only; echo y > read-only/y; chmod u-w read-only
printf '\0\1\2' >> binary; truncate -s 3M sparse
for name in ' a b ' -rf '100%0a' "$(printf 'new\nline')" "$(printf '\377\033[2J')" "$(printf '%0255d' 0)"; do
  echo odd > "./$name"
done
touch touched
"""


def furnish(tree):
    for name in ("gone/a/b", "again/old", "file-to-dir", "dir-to-file/x", "dir-to-link/x", "private/p", "read-only/r"):
        write(tree / name, name)
    for name in ("script", "locked", "binary", "touched"):
        write(tree / name, name)
    (tree / "link-to-file").symlink_to("script")
    (tree / "was-empty").mkdir()
    (tree / "read-only").chmod(0o555)


@pytest.mark.boundary
def test_every_kind_of_change_survives_apply_and_undo(box, snapshot_kind):
    twin = box.root / "twin"
    furnish(box.workspace)
    furnish(twin)
    before, files = snapshot(box.workspace), identities(box.workspace)
    result = box.task(AWKWARD, manifest={"snapshot": snapshot_kind})
    assert "touched" not in [change["path"] for change in result["changes"]]
    box.host(AWKWARD, cwd=twin)
    assert box.json("apply")["outcome"] == "applied"
    assert snapshot(box.workspace) == snapshot(twin)
    assert box.json("ls")[0]["status"] == "applied"
    box.remand("undo")
    assert snapshot(box.workspace) == before
    assert identities(box.workspace) == files
    assert box.json("ls")[0]["status"] == "pending"
    assert [record["type"] for record in box.audit(result)][-3:] == ["stop", "apply", "undo"]
    box.remand("audit", "verify")
    box.remand("apply")
    assert snapshot(box.workspace) == snapshot(twin)


def test_undo_is_exact_with_the_state_on_another_filesystem(box):
    box.env["REMAND_STATE_DIR"] = tempfile.mkdtemp(dir="/dev/shm")
    try:
        furnish(box.workspace)
        os.setxattr(box.workspace / "binary", "user.note", b"kept")
        before, times = snapshot(box.workspace), [time for _, time in sorted(identities(box.workspace).values())]
        box.task(AWKWARD, "--apply", manifest={"snapshot": "copy"})
        assert os.getxattr(box.workspace / "binary", "user.note") == b"kept"
        assert litter(box.workspace) == []
        box.remand("undo")
        assert snapshot(box.workspace) == before
        assert sorted(time for _, time in identities(box.workspace).values()) == sorted(times)
    finally:
        box.call("chmod", "-R", "u+rwx", box.env["REMAND_STATE_DIR"])
        shutil.rmtree(box.env["REMAND_STATE_DIR"])


def test_a_newer_host_edit_is_merged_and_said_so(box):
    path = box.write("a.txt", lines(20))
    box.task("sed -i 's/^line 2$/sandbox/' a.txt; chmod +x a.txt")
    path.write_text(lines(20, l18="host"))
    assert "merged a.txt" in box.remand("apply").stderr
    assert path.read_text() == lines(20, l2="sandbox", l18="host") and os.access(path, os.X_OK)
    box.remand("undo")
    assert path.read_text() == lines(20, l18="host") and not os.access(path, os.X_OK)


@pytest.mark.parametrize(
    "inside, outside, reason",
    [
        ("echo mine > d/a", "echo theirs > d/a", "same lines"),
        ("echo mine > d/a", "rm d/a", "deleted"),
        ("rm d/a", "echo theirs >> d/a", "edited"),
        ("echo mine > d/new", "echo theirs > d/new", "new file"),
        ("rm -r d", "echo theirs > d/new", "folder that the sandbox deleted"),
        ("echo mine > d/new", "rm -r d", "folder is gone"),
        (r"printf '\0' >> d/a", "echo theirs > d/a", "binary"),
        ("chmod 700 d", "chmod 750 d", "mode"),
    ],
)
def test_any_other_host_edit_is_a_conflict_that_changes_nothing(box, inside, outside, reason):
    box.write("d/a", "base\n")
    box.task(inside + "; echo fine > other")
    box.host(outside)
    before = snapshot(box.workspace, times=True)
    report = box.json("apply", status=1)
    assert report["outcome"] == "conflict" and reason in report["conflicts"][0]["reason"]
    assert snapshot(box.workspace, times=True) == before
    box.remand("apply", "--only", "other")
    assert (box.workspace / "other").read_text() == "fine\n"


def test_an_edit_made_while_the_sandbox_ran_is_merged_too(box, snapshot_kind):
    path = box.write("a.txt", lines(20))
    task = paused(box, "sed -i 's/^line 2$/sandbox/' a.txt; pause", *box.manifest({"snapshot": snapshot_kind}))
    wait_until(lambda: any(b"line 2\n" in pack.read_bytes() for pack in box.state.glob("*/*/history/contents.pack")))
    box.host("sed -i 's/^line 18$/host/' a.txt")
    resume(task)
    box.remand("apply")
    assert path.read_text() == lines(20, l2="sandbox", l18="host")


@pytest.mark.boundary
@pytest.mark.parametrize("inside", ["echo mine > d/a", "rm d/a", "echo mine > d/new", "rm -r d"])
def test_a_parent_that_the_host_swapped_for_a_symlink_is_not_followed(box, inside):
    box.write("d/a", "base\n")
    box.task(inside)
    box.host("mv d ../canary; ln -s ../canary d")
    before = snapshot(box.root / "canary", times=True)
    box.remand("apply", status=1)
    assert snapshot(box.root / "canary", times=True) == before
    box.host("rm d; mv ../canary d")
    box.remand("apply")


def test_a_parent_that_the_workload_swapped_is_not_followed(box):
    canary = write(box.root / "canary/a", "canary words").parent
    box.write("d/a", "base")
    (box.workspace / "out").symlink_to(canary)
    before = snapshot(canary, times=True)
    box.task(f"rm -r d out; ln -s {canary} d; mkdir out; echo mine > out/a")
    assert "canary words" not in box.remand("diff").stdout
    box.remand("apply", "--allow-held", "symlink-out")
    assert (box.workspace / "d").is_symlink() and (box.workspace / "out/a").read_text() == "mine\n"
    box.remand("undo")
    assert snapshot(canary, times=True) == before


def test_undo_follows_no_symlink_and_apply_no_swapped_workspace(box):
    box.write("d/a", "base")
    result = box.task("echo mine > d/a", "--apply")
    box.host("mv d ../canary; ln -s ../canary d")
    box.remand("undo", status=1)
    assert (box.root / "canary/a").read_text() == "mine\n"
    box.host("rm d; mv ../canary d")
    box.remand("undo")
    box.host("cd ..; mv work canary; ln -s canary work")
    assert "symlink" in box.remand("apply", result["id"], status=1).stderr
    assert (box.root / "canary/d/a").read_text() == "base"


def test_only_takes_paths_folders_and_globs_and_each_apply_is_undone_in_turn(box):
    box.write("old.txt", "moved\n")
    states = [snapshot(box.workspace)]
    box.task("mkdir -p src/x docs; touch src/x/a.c src/b.h docs/c.md top.md; mv old.txt docs/new.txt")
    assert "names no change" in box.remand("apply", "--only", "scr", status=125).stderr
    for only, taken in [
        ("./src/x/", ["src/x/a.c"]),
        ("*.md", ["docs/c.md", "top.md"]),
        (box.workspace / "old.txt", ["docs/new.txt"]),
    ]:
        assert box.json("apply", "--only", only)["applied"] == taken
        states.append(snapshot(box.workspace))
    assert box.json("ls")[0]["status"] == "partly-applied" and "old.txt" not in states[-1]
    assert box.json("apply")["applied"] == ["src/b.h"]
    assert "nothing to apply" in box.remand("apply").stderr
    while states:
        box.remand("undo")
        assert snapshot(box.workspace) == states.pop()
    assert "no apply to undo" in box.remand("undo", status=125).stderr


def test_interactive_asks_by_file_and_by_hunk(box):
    path = box.write("a.txt", lines(30))
    box.task("sed -i 's/^line 2$/one/; s/^line 15$/two/; s/^line 30$/three/' a.txt; touch b c .envrc")
    before = snapshot(box.workspace)
    box.remand("apply", "--interactive", input="y\nq\n")
    assert "input ended" in box.remand("apply", "-i", input="y\n", status=125).stderr
    assert snapshot(box.workspace) == before
    done = box.remand("apply", "--interactive", input="what\nh\ny\nn\ny\nn\ny\n", status=3)
    assert "+two" in done.stderr and "hunk 2 of 3" in done.stderr
    assert path.read_text() == lines(30, l2="one", l30="three")
    assert sorted(os.listdir(box.workspace)) == ["a.txt", "c"]
    box.remand("apply", "-i", input="a\n", status=3)
    assert path.read_text() == lines(30, l2="one", l15="two", l30="three")


@pytest.mark.parametrize(
    "later", ["echo later >> a", "echo later > made/extra", "echo later > gone", "chmod +x a", "rm made/b"]
)
def test_undo_refuses_to_destroy_a_later_edit(box, later):
    box.write("a", "base\n")
    box.write("gone", "base\n")
    box.task("echo mine > a; rm gone; mkdir made; echo b > made/b", "--apply")
    box.host(later)
    before = snapshot(box.workspace, times=True)
    assert box.json("undo", status=1)["conflicts"]
    assert snapshot(box.workspace, times=True) == before


def test_expect_and_the_verdict_bind_to_the_digest(box):
    result = box.task("echo mine > a")
    box.remand("apply", "--expect", "0" * 64, status=1)
    box.remand("review", "--accept", "--expect", "0" * 64, status=1)
    box.remand("review", "--reject", "--note", "not like this")
    assert "rejected" in box.remand("apply", status=1).stderr
    assert os.listdir(box.workspace) == []
    box.remand("review", "--accept", "--expect", result["digest"])
    verdicts = [(r["verdict"], r["digest"], r["note"]) for r in box.audit(result, "review")]
    assert verdicts == [("rejected", result["digest"], "not like this"), ("accepted", result["digest"], None)]

    pack = box.state / "sandboxes" / result["id"] / "contents.pack"
    pack.write_text("evil\n")
    assert "does not match its digest" in box.remand("apply", status=125).stderr
    assert os.listdir(box.workspace) == []
    pack.write_text("mine\n")
    box.remand("apply", "--expect", result["digest"])
    assert (box.workspace / "a").read_text() == "mine\n"


def test_cutting_the_apply_off_the_log_is_detected(box):
    result = box.task("touch a", "--apply")
    assert box.json("audit", "verify")["head"] == result["audit"]["head"]
    box.host(f"sed -i '$d' {result['audit']['path']}")
    box.remand("audit", "verify", status=1)
    box.remand("undo")
    box.remand("audit", "verify", status=1)


def test_apply_asks_which_sandbox_when_several_are_pending(box):
    first, second = box.task("touch a"), box.task("touch b")
    error = box.json("apply", status=125)["error"]
    assert error["code"] == "ambiguous" and first["id"] in error["message"]
    box.remand("apply", second["id"])
    box.remand("apply", "--expect", first["digest"])
    assert box.json("undo")["id"] == first["id"]
    assert os.listdir(box.workspace) == ["b"]


def test_run_apply_reports_under_apply_and_keeps_the_commands_status(box):
    assert box.task("touch a; exit 7", "--apply", status=7)["apply"]["applied"] == ["a"]
    assert box.task("touch b .envrc", "--apply", status=3)["apply"]["held"][0]["path"] == ".envrc"
    assert box.task("true", "--apply")["apply"]["outcome"] == "applied"
    assert box.task("touch c; kill -9 $$", "--apply", status=137)["apply"] is None
    assert box.task("touch d; sleep 60", "--apply", "--timeout", "200ms", status=124)["apply"] is None
    assert sorted(os.listdir(box.workspace)) == ["a", "b"]


def test_two_applies_on_one_workspace_exclude_each_other(box):
    path = box.write("a", "base\n")
    sandboxes = [box.task(f"echo {word} > a; touch {word}")["id"] for word in ("one", "two")]
    lock = os.open(box.workspace, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    applies = [box.spawn("remand", "apply", sandbox) for sandbox in sandboxes]
    assert all(b"waiting for another apply" in apply.stderr.readline() for apply in applies)
    assert path.read_text() == "base\n"
    os.close(lock)
    for apply in applies:
        apply.communicate()
    assert sorted(apply.returncode for apply in applies) == [0, 1]
    assert sorted(os.listdir(box.workspace)) == ["a", path.read_text().strip()]


def test_other_reviewed_mounts_are_applied_too(box):
    notes = write(box.root / "notes/a", "base\n")
    single = write(box.root / "single.txt", "base\n")
    mounts = ["--mount", f"{notes.parent}:cow", "--mount", f"{single}:cow"]
    box.task(f"echo mine > {notes}; echo mine > {single}", *mounts, "--apply")
    assert notes.read_text() == single.read_text() == "mine\n"
    box.remand("undo")
    assert notes.read_text() == single.read_text() == "base\n"


@pytest.mark.as_root
def test_root_leaves_a_replaced_file_with_its_owner(box):
    path = box.write("a", "base\n", 0o666)
    os.chown(path, 61234, 61234)
    box.task("echo mine > a", "--apply", manifest={"snapshot": "copy"})
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("mine\n", 61234, 61234)


def test_a_layer_that_is_slow_to_remove_goes_whole_and_takes_nothing_with_it(box):
    canary = write(box.root / "outside/canary", "mine")
    script = f"mkdir -p a/b shut; touch shut/x; chmod 0 shut; ln -s {canary.parent} a/b/out; cd a; touch $(seq 1000)"
    slowly = ["strace", "-qq", "-o", box.root / "calls", "-etrace=unlinkat", "-einject=unlinkat:delay_exit=1000"]
    box.call(*slowly, "-f", "remand", "run", "-c", script)
    # Helpers join in once it has proved slow.
    assert len({line.split()[0] for line in (box.root / "calls").read_text().splitlines() if '"5' in line}) > 1
    assert [*box.state.rglob("layers"), *box.state.glob("trash/*")] == [] and canary.read_text() == "mine"


@pytest.mark.parametrize(
    "host", ["chmod 700 .", "chmod 700 src; touch src/new", "cd ..; mv work old; sleep 0.02; mv other work"]
)
def test_a_folder_that_the_host_changed_during_the_run_is_not_changed_back(box, host):
    box.write("src/a", "old\n")
    write(box.root / "other/src/a", "another tree's\n")
    task = paused(box, "echo new > src/a; pause")
    box.host(host)
    resume(task)
    folders = box.workspace, box.workspace / "src"
    files, modes = snapshot(box.workspace), [folder.stat().st_mode for folder in folders]
    # If the task has followed the host's new mode in time, there is no conflict.
    if box.remand("apply", status=None).returncode == 1:
        assert snapshot(box.workspace) == files
    else:
        assert host.startswith("chmod") and (box.workspace / "src/a").read_text() == "new\n"
    assert [folder.stat().st_mode for folder in folders] == modes
