"""What a workload leaves in a write-through mount must not widen what remand does next."""
import pytest
from harness import write
from rules import policy, rule

pytestmark = pytest.mark.boundary


@pytest.fixture
def shared(box):
    (box.root / "shared").mkdir()
    return box.root / "shared"


def through(shared, *mounts):
    return [{"path": shared, "mode": "write-through"}, *mounts]


def test_a_hidden_file_cannot_be_moved_to_where_the_next_run_sees_it(box, shared):
    write(shared / "a/b/key", "canary")
    script = f"cd {shared}; touch a/b/new; mv a/b a/c 2>/dev/null || echo stays; mv a d 2>/dev/null || echo stays"
    assert box.inside(script, manifest={"mounts": through(shared), "hide": [shared / "a/b/key"]}) == "stays\nstays\n"
    assert sorted(path.name for path in (shared / "a/b").iterdir()) == ["key", "new"]
    assert box.inside(script, manifest={"mounts": through(shared)}) == ""


@pytest.mark.parametrize("mode", ["ro", "cow", "write-through"])
def test_the_state_directory_is_hidden_from_the_run_that_creates_it(box, shared, mode):
    env = {"REMAND_STATE_DIR": str(shared / "a/state")}
    script = f"ls {shared}; find {shared} -type f 2>/dev/null || true"
    assert box.inside(script, manifest={"mounts": [{"path": shared, "mode": mode}]}, env=env) == "a\n"


def test_the_state_directory_cannot_be_swapped_for_another(box, shared):
    env = {"REMAND_STATE_DIR": str(shared / "a/state")}
    script = f"cd {shared}; mv a b 2>/dev/null || echo stays"
    assert box.inside(script, manifest={"mounts": through(shared)}, env=env) == "stays\n"


def test_a_symlink_there_cannot_choose_what_is_mounted(box, shared):
    write(box.root / "private/key", "canary")
    (shared / "a/data").mkdir(parents=True)
    manifest = {"mounts": through(shared, {"path": "/data", "source": shared / "a/data"})}
    box.task(f"cd {shared}; mv a b; mkdir a; ln -s {box.root}/private a/data", manifest=manifest)
    assert "may not choose what is mounted" in box.task("ls /data", manifest=manifest, status=125)["error"]["message"]


def test_nor_can_one_in_the_workspace_that_another_symlink_leads_to(box):
    write(box.root / "private/key", "canary")
    (box.root / "data").symlink_to(box.workspace / "data")
    manifest = {"mounts": [{"path": "/data", "source": box.root / "data"}]}
    (box.workspace / "data").symlink_to(box.write("inner/own").parent)
    assert box.inside("ls /data", manifest=manifest) == "own\n"
    (box.workspace / "data").unlink()
    (box.workspace / "data").symlink_to(box.root / "private")
    assert "may not choose what is mounted" in box.task("ls /data", manifest=manifest, status=125)["error"]["message"]


@pytest.mark.parametrize("notify", [["./shared/page"], ["sh", "shared/page"]])
def test_a_notify_command_that_the_workload_could_rewrite_is_refused(box, shared, notify):
    write(shared / "page", "#!/bin/sh\n", 0o755)
    policies = [policy(box, rule("ask", "ask", {"program": "touch"}), approvals={"notify": notify})]
    box.task("true", manifest={"policies": policies, "mounts": [{"path": shared, "mode": "cow"}]})
    refused = box.task("true", manifest={"policies": policies, "mounts": through(shared)}, status=125)
    assert "the workload can rewrite" in refused["error"]["message"]
