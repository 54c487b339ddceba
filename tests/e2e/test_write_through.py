"""What a workload leaves in a write-through mount must not widen what remand does next."""
import pytest
from harness import kinds, write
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


def test_one_folder_stays_pinned_when_the_host_removes_another(box, shared):
    for name in "ab":
        write(shared / name / "key")
    manifest = box.manifest({"mounts": through(shared), "hide": [shared / "a/key", shared / "b/key"]})
    script = f"echo up; read go; cd {shared}; mv b c 2>/dev/null || echo stays; ls /dev/pts"
    with box.spawn("remand", "run", *manifest, "-c", script) as run:
        run.stdout.readline()
        box.host(f"rm -r {shared}/a")
        assert run.communicate(b"\n")[0].split() == [b"stays", b"ptmx"]


def test_a_read_only_folder_cannot_be_swapped_for_another(box, shared):
    write(shared / "a/locked/file")
    script = f"cd {shared}; touch a/new; ln -f a/new linked; mv a b 2>/dev/null || echo stays"
    assert box.inside(script, manifest={"mounts": through(shared, {"path": shared / "a/locked"})}) == "stays\n"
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


@pytest.mark.parametrize("mode", ["write-through", "scratch"])
def test_a_symlink_in_the_workspace_cannot_take_it_out_of_the_review(box, mode):
    (box.workspace / "out").mkdir()
    assert kinds(box.task("touch made out/made", "--mount", f"out:{mode}")) == {"made": "added"}
    box.host("rm -r out; ln -s . out")
    assert "may not choose" in box.task("touch made", "--mount", f"out:{mode}", status=125)["error"]["message"]


def test_a_symlink_there_cannot_choose_the_workspace(box, shared):
    write(box.root / "private/key", "canary")
    (shared / "a/work").mkdir(parents=True)
    manifest = {"workspace": shared / "a/work", "mounts": through(shared)}
    box.task("true", manifest=manifest)
    box.task(f"cd {shared}; mv a b; mkdir a; ln -s {box.root}/private a/work", manifest={"mounts": through(shared)})
    assert "may not choose what is mounted" in box.task("ls", manifest=manifest, status=125)["error"]["message"]


@pytest.mark.parametrize("mode", ["write-through", "cow"])
@pytest.mark.parametrize(
    "closed, pattern", [("000", "conf/a.key"), ("311", "conf/*.key"), ("400", "**/*.key"), ("000", "link")]
)
def test_closing_its_folder_does_not_uncover_a_hidden_file(box, shared, mode, closed, pattern):
    write(shared / "conf/a.key", "canary")
    (shared / "link").symlink_to("conf/a.key")
    script = f"cd {shared}; chmod 755 conf || :; cat conf/a.key || :"
    for hide, seen in (([], "canary"), ([shared / pattern], "")):
        box.host(f"chmod {closed} {shared}/conf")
        result = box.task(script, manifest={"mounts": [{"path": shared, "mode": mode}], "hide": hide})
        assert result["stdout"] == seen
    assert any("so all of it is hidden" in warning for warning in result["warnings"])


def test_a_nested_sandbox_is_refused_where_it_could_move_a_hidden_file(box, shared):
    manifest = {"mounts": through(shared), "syscalls": "nested"}
    box.task("true", manifest=manifest)
    error = box.task("true", manifest={**manifest, "hide": [write(shared / "key")]}, status=125)["error"]
    assert error["code"] == "unsupported" and f"could move {shared}/key" in error["message"]
