"""Apply and undo are killed, or meet a full disk, at every call that writes. strace does both from outside."""
import os
import shutil
import subprocess
import tempfile

import pytest
from harness import snapshot, wait_until
from review_helpers import litter

CHANGE = "echo mine > a; rm -r gone; mkdir -p new/sub; echo b > new/sub/b; rm swap; mkdir swap; chmod 700 kept"
WRITES = "write,fsync,mkdirat,renameat,renameat2,unlinkat,fchmod,sendfile"


def prepare(box):
    for name in ("a", "gone/x", "swap", "kept/k"):
        box.write(name, name)
    before = snapshot(box.workspace)
    box.task(CHANGE, manifest={"snapshot": "copy"})
    box.remand("apply")
    after = snapshot(box.workspace)
    box.remand("undo")
    return before, after


def traced(box, command, *faults):
    """The calls that the command made, and how it ended."""
    log = box.root / "calls"
    injections = [f"-einject={fault}" for fault in faults]
    done = box.call("strace", "-qq", "-o", log, f"-etrace={WRITES}", *injections, "remand", *command, status=None)
    return [line.split("(")[0] for line in log.read_text().splitlines() if "(" in line], done


def every_point(calls):
    return [(name, calls[: at + 1].count(name)) for at, name in enumerate(calls)]


def interrupt_everywhere(box, fault, *standing, only=WRITES):
    states = dict(zip(("undo", "apply"), prepare(box)))
    for command, opposite in (("apply", "undo"), ("undo", "apply")):
        calls, done = traced(box, [command], *standing)
        assert done.returncode == 0 and snapshot(box.workspace) == states[command]
        box.remand(opposite)
        seen = set()
        for name, count in [point for point in every_point(calls) if point[0] in only.split(",")]:
            _, done = traced(box, [command], *standing, f"{name}:{fault}:when={count}")
            status = box.json("ls")[0]["status"]
            outcome = "apply" if status == "applied" else "undo"
            assert snapshot(box.workspace) == states[outcome], f"{command} at {name} {count}: {done.stderr}"
            assert done.returncode != 0 or outcome == command
            seen.add(outcome)
            if outcome == command:
                box.remand(opposite)
                assert snapshot(box.workspace) == states[opposite]
        assert seen == {"apply", "undo"}
        box.remand(command)
    box.remand("audit", "verify")


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_apply_and_undo_lose_nothing_at_any_step(box, fault):
    interrupt_everywhere(box, fault)


def test_nor_on_a_filesystem_that_cannot_exchange_two_names(box):
    interrupt_everywhere(box, "signal=KILL", "renameat2:error=EINVAL", only="renameat")


def test_nor_while_originals_are_copied_to_another_filesystem(box):
    state = box.env["REMAND_STATE_DIR"] = tempfile.mkdtemp(dir="/dev/shm")
    try:
        interrupt_everywhere(box, "signal=KILL", only="sendfile,renameat2,unlinkat")
    finally:
        shutil.rmtree(state)


def test_a_recovery_that_is_killed_is_recovered(box):
    before, _ = prepare(box)
    for name in ("renameat2", "renameat", "unlinkat"):
        for count in (1, 2, 3):
            traced(box, ["apply"], "renameat2:signal=KILL:when=4")
            assert snapshot(box.workspace) != before
            box.call("strace", "-fqq", "-o/dev/null", f"-einject={name}:signal=KILL:when={count}", "remand", "ls")
            box.remand("ls")
            assert snapshot(box.workspace) == before


@pytest.mark.boundary
def test_the_next_run_sees_no_half_applied_tree(box):
    prepare(box)
    traced(box, ["apply"], "renameat2:signal=KILL:when=3")
    assert litter(box.workspace)
    done = box.remand("run", "-c", "ls -A; cat a")
    assert done.stdout == "a\ngone\nkept\nswap\na" and "rolled back an interrupted apply" in done.stderr


def test_an_edit_between_the_crash_and_the_recovery_is_kept(box):
    prepare(box)
    traced(box, ["apply"], "renameat2:signal=KILL:when=3")
    box.host("grep -q mine a; echo later >> a")
    assert "has been edited since" in box.remand("ls").stderr
    assert (box.workspace / "a").read_text() == "mine\nlater\n"
    assert [(box.workspace / name).read_text() for name in litter(box.workspace)] == ["a"]


def test_an_edit_between_the_check_and_the_rename_is_a_conflict(box):
    before, _ = prepare(box)
    delay = "-einject=renameat2:delay_enter=1s:when=1"
    apply = box.spawn("strace", "-qq", "-o/dev/null", delay, "remand", "apply", stdin=subprocess.DEVNULL)
    wait_until(lambda: litter(box.workspace))
    box.write("gone/late", "late")
    assert b"during the apply" in apply.communicate()[1] and apply.returncode == 1
    (box.workspace / "gone/late").unlink()
    assert snapshot(box.workspace) == before


def test_a_disk_that_really_fills_up_changes_nothing(box):
    script = """mount -t tmpfs -o size=1m none .; cd "$PWD"; echo old > a; head -c 600K /dev/zero > ballast
        as_caller="unshare --map-user=$0 --map-group=$1"
        $as_caller remand run -q -c 'echo new > a; head -c 600K /dev/urandom > large'
        $as_caller remand apply || echo $? $(cat a) $(ls -A)
        rm ballast; $as_caller remand apply; echo $(cat a) $(ls -A)"""
    done = box.call("unshare", "-rm", "sh", "-ec", script, str(os.getuid()), str(os.getgid()))
    assert done.stdout == "125 old a ballast\nnew a large\n"
    assert "No space left on device; nothing was changed" in done.stderr
