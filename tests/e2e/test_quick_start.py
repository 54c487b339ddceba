"""A task builds its jail from the last one's plan, and leaves its layers to be removed after it. Neither may show."""
import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from harness import processes_with, wait_until, write

VALUE = "4f9a71c2e8b35d06a1f7c94e2b68d053"


def plans(box):
    return {path: path.stat().st_ino for path in box.state.glob("surveys/*")}


def jails_built(box, *flags):
    """How many, and whether the first was begun before the survey."""
    calls = box.root / "calls"
    box.call("strace", "-qq", "-o", calls, "-etrace=clone,openat", "remand", "run", *flags, "--", "true")
    before_survey, _, after = calls.read_text().partition("/etc/group")
    return (before_survey + after).count("CLONE_NEWPID"), "CLONE_NEWPID" in before_survey


def trash(box):
    return list(box.state.glob("trash/*"))


def test_the_second_task_builds_its_jail_beside_the_survey_and_a_stale_plan_costs_one_more(box):
    assert jails_built(box) == (1, False)
    remembered = plans(box)
    assert jails_built(box) == (1, True) and plans(box) == remembered
    box.write(".env", f"API_TOKEN={VALUE}\n")
    assert jails_built(box) == (2, True)
    assert jails_built(box) == (1, True)


@pytest.mark.parametrize(
    "change",
    [
        f"echo API_TOKEN={VALUE} > deep/.env",
        f"printf 'API_TOKEN={VALUE}\\nPORT=2\\n' > .env",
        "rm .env",
        "echo private > deep/notes",
        "git config --global user.name Another",
        "mkdir -p ~/.cache/pip && echo warm > ~/.cache/pip/wheel",
        "rm -r ../extra",
        "mv ../extra ../elsewhere && ln -s elsewhere ../extra",
        "chmod 700 .",
    ],
)
def test_after_a_change_on_the_host_a_task_sees_what_a_first_one_would(box, change):
    box.write(".env", "API_TOKEN=0123456789abcdef0123\nPORT=1\n")
    box.write("deep/file")
    write(box.root / "extra/file", "extra")
    flags = box.manifest({"hide": ["deep/notes"], "mounts": [{"path": box.root / "extra", "optional": True}]})
    look = "grep -r '' . ../extra/ ~/.cache ~/.gitconfig 2>&1 | sort; stat -c %a ."
    before = box.inside(look, *flags)
    box.host(change)
    after = box.inside(look, *flags)
    shutil.rmtree(box.state / "surveys", ignore_errors=True)
    assert after == box.inside(look, *flags) and VALUE not in after and "private" not in after
    assert after != before or "private" in change or "elsewhere" in change


@pytest.mark.boundary
def test_a_plan_that_grants_more_is_never_used(box):
    canary = write(box.root / "outside/canary", "canary")
    assert box.inside(f"cat {canary}", "--mount", canary.parent) == "canary"
    (wider,) = plans(box)
    box.task("true")
    (own,) = plans(box).keys() - {wider}
    for content in (wider.read_bytes(), own.read_bytes()[:-9], b""):
        own.write_bytes(content)
        assert box.inside(f"cat {canary} 2>/dev/null || echo absent") == "absent\n"


def test_a_manifest_that_no_longer_fits_the_host_is_refused_as_at_first_and_leaves_nothing(box):
    (box.root / "extra").mkdir()
    first = box.task("true", "--mount", box.root / "extra")
    (box.root / "extra").rmdir()
    refusal = box.task("true", "--mount", box.root / "extra", status=125)["error"]
    assert [folder.name for folder in box.state.glob("sandboxes/*")] == [first["id"]]
    shutil.rmtree(box.state / "surveys", ignore_errors=True)
    assert refusal == box.task("true", "--mount", box.root / "extra", status=125)["error"]


@pytest.mark.parametrize("output", [":", "seq 100000"])
def test_the_layers_go_by_themselves_and_the_caller_does_not_wait_for_them(box, output):
    """strace stops whoever lists the trash, and the shell reads the output to its end."""
    marker = f"# {box.root}"
    script = f"mkdir shut; touch shut/file; chmod 0 shut; touch $(seq 1000); {output} {marker}"
    box.task("true")
    wait_until(lambda: trash(box) == [])
    stop = ["-P", box.state / "trash", "-etrace=getdents64", "-einject=getdents64:signal=STOP:when=1"]
    caller = ["sh", "-c", 'remand run -c "$0" 2>&1 | tail -1', script]
    with box.spawn("strace", "-fqq", "-o", os.devnull, *stop, *caller) as tracer:

        def has_gone():
            for pid in set(processes_with(marker)) - {tracer.pid}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
            return tracer.poll() is not None

        try:
            assert b"remand apply" in tracer.stdout.readline()
            assert len(trash(box)) == 1 and box.json("ls")[0]["status"] == "pending"
        finally:
            wait_until(has_gone)
    assert trash(box) == []


def test_what_a_killed_removal_left_goes_with_the_next_task_or_gc(box):
    for words in (["run", "--", "true"], ["gc"]):
        box.task("true")
        wait_until(lambda: trash(box) == [])
        write(box.state / "trash/left.1/0/upper/shut/file").parent.chmod(0)
        box.remand(*words)
        wait_until(lambda: trash(box) == [])


def test_a_few_files_and_layers_that_may_hold_a_secret_never_wait_in_the_trash(box):
    secret = {"name": "KEY", "from": {"env": "REAL"}, "deliver": "env"}
    box.task("echo $KEY > /dev/null", manifest={"secrets": [secret]}, env={"REAL": VALUE})
    assert not (box.state / "trash").exists() and list(box.state.rglob("layers")) == []
    box.task("echo a few files > note")
    assert not (box.state / "trash").exists()
    box.task("true")
    assert (box.state / "trash").exists()


def test_the_state_directory_can_be_removed_at_once(box):
    for _ in range(20):
        box.remand("run", "--", "true")
        subprocess.run(["rm", "-rf", box.state], check=True)
