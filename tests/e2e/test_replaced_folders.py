"""The host gives a granted folder's name to another folder, as a fresh clone or a clean build does."""
import pytest
from harness import wait_until

pytest_plugins = ["live_fixtures"]

REPLACEMENTS = pytest.mark.parametrize("replace", ["rm -r p; mkdir p", "mv p old; mkdir p", "mv p old; mv other p"])


@pytest.fixture
def project(box):
    box.host("mkdir p other; echo old > p/f; echo new > other/f")
    return box.workspace / "p"


@REPLACEMENTS
def test_remand_sh_goes_on_in_the_new_folder(box, project, replace):
    applying = {"cwd": project, "env": {"REMAND_APPLY": "1"}}
    try:
        box.call("remand-sh", "-c", "cat f", **applying)
        box.host(f"{replace}; echo new > p/f; echo precious > p/g")
        assert box.call("remand-sh", "-c", "echo more | tee -a f >> g; cat f", **applying).stdout == "new\nmore\n"
        assert box.host("cat p/f p/g") == "new\nmore\nprecious\nmore\n"
    finally:
        box.remand("stop", f"sh:{project}", status=None)


@REPLACEMENTS
def test_a_command_is_refused_until_a_start_which_keeps_the_changes(box, live, project, replace):
    live.start(cwd=project)
    live.sh("echo kept > made", cwd=project)
    box.host(f"{replace}; echo new > p/f")
    for _ in range(2):
        assert f"has replaced the folder {project}" in live.remand("exec", "--", "cat", "f", status=125).stderr
    live.start(cwd=project)
    assert live.sh("cat f made", cwd=project) == "new\nkept\n"


def test_a_mount_that_is_made_anew_shows_after_a_start(box, live, project):
    flags = ["--mount", box.workspace / "other"]
    live.start(*flags, cwd=project)
    box.host("rm -r other; mkdir other; echo anew > other/f")
    live.start(*flags, cwd=project)
    assert live.sh("cat ../other/f", cwd=project) == "anew\n"


def test_a_folder_that_comes_back_is_the_same(box, live, project):
    supervisor = live.start(cwd=project)["supervisor"]
    box.host("mv p away; mv away p")
    assert live.sh("cat f", cwd=project) == "old\n" and live.start(cwd=project)["supervisor"] == supervisor


@REPLACEMENTS
def test_what_a_running_task_then_writes_overwrites_nothing(box, project, replace, snapshot_kind):
    signals = box.write("signals/none").parent
    manifest = {"snapshot": snapshot_kind, "mounts": [{"path": str(signals), "mode": "write-through"}]}
    script = f"sleep .6; : > {signals}/up; until [ -e {signals}/go ]; do sleep .01; done; echo more | tee -a f >> g"
    with box.spawn("remand", "run", "-q", *box.manifest(manifest), "-c", script, cwd=project) as task:
        wait_until((signals / "up").exists)
        # The sandbox has time to follow the host, and so takes what is older for seen.
        box.host(f"{replace}; [ -e p/f ] || echo new > p/f; echo precious > p/g; sleep .3; : > signals/go")
        task.communicate()
    box.remand("apply", cwd=project, status=None)
    assert box.host("cat p/f p/g") == "new\nprecious\n"


def test_an_apply_says_how_to_follow_a_folder_that_has_moved(box, project):
    sandbox = box.task("echo made > made", cwd=project)["id"]
    box.host("mv p q")
    moved = box.workspace / "q"
    said = box.remand("apply", sandbox, cwd=moved, status=None).stderr
    assert f"{project} is gone" in said and "remand export" in said and "--keep-host" not in said
    box.remand("export", sandbox, "-o", "../bundle", cwd=moved)
    box.remand("apply", box.remand("import", "../bundle", cwd=moved).stdout.strip(), cwd=moved)
    assert box.host("cat q/made") == "made\n"
