"""The main job: a task runs, the host stays as it was, and the diff and the log say what happened."""
import hashlib
import json
import re

import pytest
from harness import kinds, snapshot

TIDY = "make -s && git mv src lib && rm -rf docs && git commit -qam tidy"


@pytest.fixture
def project(box):
    box.repository({"Makefile": "out.txt:\n\techo built > $@\n", "src/a.c": "int a;\n", "docs/guide.md": "words\n"})
    return box


@pytest.mark.boundary
def test_the_host_is_untouched_and_the_diff_is_exact(project, snapshot_kind):
    before = snapshot(project.workspace, times=True)
    result = project.task(TIDY, manifest={"snapshot": snapshot_kind})
    assert snapshot(project.workspace, times=True) == before
    assert result["enforcement"]["snapshot"] == snapshot_kind
    assert kinds(result) == {"out.txt": "added", "lib/a.c": "renamed", "docs/guide.md": "deleted"}
    assert project.json("diff")["changes"] == result["changes"]
    assert project.json("diff")["digest"] == result["digest"]


def test_the_summary_says_what_changed_and_what_to_type(project):
    done = project.remand("run", "-c", TIDY + "; echo out; echo err >&2")
    assert done.stdout == "out\n"
    own = done.stderr.removeprefix("err\n").splitlines()
    assert all(line.startswith("remand: ") for line in own) and len(own) < 9
    assert "1 added, 1 deleted, 1 renamed" in done.stderr
    sandbox = re.search(r"remand diff (\w+)", done.stderr)[1]
    assert "src/a.c -> lib/a.c" in project.remand("diff", sandbox).stdout


def test_the_log_chains_every_exec_and_every_change(project):
    result = project.task(TIDY)
    lines = open(result["audit"]["path"], "rb").read().splitlines()
    records = [json.loads(line) for line in lines]
    digests = [hashlib.sha256(line).hexdigest() for line in lines]
    assert [record["seq"] for record in records] == list(range(len(records)))
    assert [record["prev"] for record in records] == ["0" * 64] + digests[:-1]
    assert digests[-1] == result["audit"]["head"]
    assert records[0]["manifest"]["workspace"]["path"] == str(project.workspace)
    commands = [record["argv"] for record in records if record["type"] == "exec"]
    assert ["git", "mv", "src", "lib"] in commands and ["/bin/sh", "-c", "echo built > out.txt"] in commands
    assert [r["path"] for r in records if r["type"] == "change"] == [c["path"] for c in result["changes"]]
    assert "git mv src lib" in project.remand("audit").stdout


@pytest.mark.parametrize("damage", ["edit", "drop", "cut"])
def test_verify_finds_a_changed_log(box, damage):
    path = box.task("/bin/echo one; /bin/echo two")["audit"]["path"]
    box.remand("audit", "verify")
    lines = open(path).readlines()
    edited = [line.replace('"two"', '"six"') for line in lines]
    open(path, "w").writelines({"edit": edited, "drop": lines[:2] + lines[3:], "cut": lines[:-1]}[damage])
    assert "broken" in box.remand("audit", "verify", status=1).stdout


@pytest.mark.parametrize(
    "argv, status, outcome",
    [
        (["sh", "-c", "exit 7"], 7, "exited"),
        (["sh", "-c", "kill -SEGV $$"], 139, "signalled"),
        (["no-such-program"], 127, "exited"),
        (["/dev/null"], 126, "exited"),
    ],
)
def test_exit_statuses(box, argv, status, outcome):
    result = json.loads(box.remand("run", "--json", "--", *argv, status=status).stdout)
    assert (result["outcome"], result["exit_code"]) == (outcome, status)


def test_the_result_file_leaves_the_streams_alone(box):
    assert box.remand("run", "--result", box.root / "result.json", "-c", "echo hi > a; cat a").stdout == "hi\n"
    assert kinds(json.loads((box.root / "result.json").read_text())) == {"a": "added"}


def test_ls_and_discard(box):
    pending, clean = box.task("touch a")["id"], box.task("true")["id"]
    assert [(row["id"], row["status"]) for row in box.json("ls")] == [(clean, "clean"), (pending, "pending")]
    box.remand("discard", pending[:6])
    assert [row["id"] for row in box.json("ls")] == [clean]
    assert box.json("diff", pending, status=125)["error"]["code"] == "not_found"


def test_discard_refuses_a_running_task_and_waits_for_one_that_is_dying(box):
    with box.spawn("remand", "run", "-c", "echo ready; sleep 300") as task:
        task.stdout.readline()
        [row] = box.json("ls")
        refusal = box.remand("discard", row["id"], status=None)
        task.kill()
    assert refusal.returncode == 125 and "still running" in refusal.stderr
    # A killed supervisor has the lock for as long as the kernel takes to remove its mounts.
    [folder] = box.state.glob(f"**/sandboxes/{row['id']}")
    with box.spawn("flock", folder, "sh", "-c", "echo held; sleep 1") as holder:
        holder.stdout.readline()
        box.remand("discard", row["id"])
    assert box.json("ls") == []


def test_owners_do_not_see_each_other(box):
    sandbox = box.task("touch a", "--owner", "one")["id"]
    assert kinds(box.json("diff", sandbox, "--owner", "one")) == {"a": "added"}
    assert box.json("diff", sandbox, "--owner", "two", status=125)["error"]["code"] == "wrong_owner"
    assert box.json("ls", "--owner", "two") == []
