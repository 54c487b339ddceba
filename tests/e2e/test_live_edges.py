"""Where a live sandbox's history meets the host's edits, restarts, background work and the budgets."""
import errno
import fcntl
import os
import pty
import signal
import socket

import pytest
from harness import PATIENCE, wait_until

pytest_plugins = ["live_fixtures"]

LINES = "one\n2\n3\n4\n5\n6\n7\n"


@pytest.mark.parametrize("through_clone", [False, True])
def test_old_content_merges_with_a_host_edit_that_came_after_it(box, lives, through_clone):
    box.write("file", LINES)
    live = lives()
    live.start()
    live.sh("sed -i s/one/agent/ file")
    live.remand("rewind")
    box.host("echo host >> file")
    live.remand("refresh")
    box.remand("clone", "k", "1", "--key", "other") if through_clone else live.remand("rewind", "1")
    box.remand("apply", "other" if through_clone else "k")
    assert (box.workspace / "file").read_text() == LINES.replace("one", "agent") + "host\n"


@pytest.mark.parametrize("builds_on_it", [False, True])
def test_a_rewind_past_an_apply_keeps_a_later_host_edit(box, live, builds_on_it):
    box.write("file", LINES)
    live.start()
    live.sh("sed -i s/one/agent/ file", "--apply")
    box.host("echo host >> file")
    live.remand("refresh")
    if builds_on_it:
        live.sh("sed -i s/agent/again/ file", "--apply")
    live.remand("rewind", "0")
    live.remand("apply", status=1 if builds_on_it else 0)
    assert (box.workspace / "file").read_text() == (LINES.replace("one", "again") if builds_on_it else LINES) + "host\n"


def test_a_rewind_leaves_the_hosts_files_in_a_folder_that_the_sandbox_made(box, live):
    live.start()
    live.sh("mkdir out; touch out/own")
    box.write("out/hosts")
    live.remand("refresh")
    live.remand("rewind")
    live.remand("apply")
    assert (os.listdir(box.workspace / "out"), live.sh("ls out")) == (["hosts"], "hosts\n")


@pytest.mark.parametrize("is_running", [False, True])
def test_an_undo_after_a_restart_gives_the_work_back_to_the_sandbox(box, live, snapshot_kind, is_running):
    box.write("old", "host")
    live.start(manifest={"snapshot": snapshot_kind})
    live.sh("mkdir new; echo work > new/file; rm old", "--apply")
    live.remand("stop")
    live.start()
    if not is_running:
        live.remand("stop")
    live.remand("undo")
    live.start()
    assert live.changes() == {"new/file": "added", "old": "deleted"}
    assert (live.sh("ls; cat new/file"), os.listdir(box.workspace)) == ("new\nwork\n", ["old"])


def test_a_mapped_file_is_followed_to_its_new_name(box, live):
    box.write("first", "....")
    live.start()
    script = "import mmap, os, sys; f = open('first', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:4] = b'zero'\n"
    script += "os.link('first', 'second'); os.unlink('first')\n"
    script += "for line in sys.stdin: m[:4] = line[:4].encode(); print(line[:4], flush=True)"
    pid = str(live.json("exec", "--background", "--", "python3", "-c", script)["pid"])
    for word in ("once", "more"):
        live.remand("input", pid, input=word + "\n")
        wait_until(lambda: word in live.remand("output", pid).stdout)
        live.sh("sleep 0.05")
        assert f"+{word}" in live.remand("diff", "--patch").stdout


@pytest.mark.parametrize("where", ["/tmp", "."])
def test_a_tree_that_is_too_deep_costs_no_earlier_work(live, where):
    live.start()
    live.sh("touch earlier")
    live.sh(f'cd {where}; python3 -c \'import os\nfor _ in range(4200): os.mkdir("d"); os.chdir("d")\'')
    if where == ".":
        assert live.json("diff", status=125)["error"]["code"] == "too_deep"
    live.remand("stop")
    assert live.changes() == {"earlier": "added"}
    assert ("was lost" in live.remand("log").stdout) == (where == ".")


def test_a_servers_log_is_not_what_a_rewind_undoes(box, live):
    box.write("src/main.c")
    live.start()
    live.sh("touch /tmp/log")
    live.background("while :; do date +%N >> /tmp/log; sleep 0.01; done")
    live.sh("rm -r src")
    live.sh("sleep 0.1")
    live.remand("diff")
    live.remand("rewind")
    assert live.sh("ls src") == "main.c\n"


def on_a_terminal(box, *command):
    master, slave = pty.openpty()
    return box.spawn("remand", "exec", "k", *command, stdin=slave, stdout=slave, stderr=slave), master


@pytest.mark.boundary
def test_a_shell_with_job_control_does_not_notice_checkpoints(box, live):
    live.start()
    script = "for i in 1 2 3; do sleep 0.4; echo $? >> statuses; done"
    shell, _ = on_a_terminal(box, "--", "bash", "--norc", "-ic", script)
    while shell.poll() is None:
        live.sh("date +%N > other")
    assert live.sh("cat statuses") == "0\n0\n0\n"


def test_a_server_started_from_a_terminal_goes_on(box, live):
    live.start()
    caller, _ = on_a_terminal(box, "-c", "sleep 300 & sleep 0.1")
    assert caller.wait(timeout=PATIENCE) == 0
    assert live.sh("sleep 0.1; cat /proc/[0-9]*/comm").split().count("sleep") == 1


def test_until_idle_ends_with_a_timeout_or_a_signal(live):
    live.start()
    assert live.run("sleep 300 &", "--until-idle", "--timeout", "300ms", status=124)["budget"] == "wall"
    caller = live.spawn("setsid sh -c 'sleep 0.3; echo alone; sleep 300' &", "--until-idle")
    caller.stdout.readline()
    caller.terminate()
    assert caller.wait(timeout=PATIENCE) == 128 + signal.SIGTERM


def test_a_request_whose_descriptors_the_kernel_refuses_fails_and_does_not_hang(box, live):
    live.start()
    command = ["prlimit", "--nofile=64", "remand", "exec", "k", "--", "true"]
    box.call(*command)
    sender, receiver = socket.socketpair()
    with sender, receiver, open(os.devnull) as any_file:
        socket.send_fds(sender, [b"x"], [any_file.fileno()] * 100)
        assert os.strerror(errno.ETOOMANYREFS) in box.call(*command, status=125).stderr
    live.sh("true")


def test_old_checkpoints_give_way_to_the_disk_budget(box, live):
    pack = box.state / "sandboxes" / live.start(manifest={"budgets": {"disk": "4MiB"}})["id"] / "history/contents.pack"
    sums = [live.sh("head -c 3M /dev/urandom > big; cksum big") for _ in range(10)]
    assert "given up" in live.json("rewind", "1", status=125)["error"]["message"]
    assert "given up" in live.json("diff", "--step", "1", status=125)["error"]["message"]
    assert pack.stat().st_blocks * 512 <= 12 << 20
    live.remand("rewind")
    assert live.sh("cksum big") == sums[-2]


def test_a_disk_filler_takes_no_busy_bystander_with_it(live):
    live.start(manifest={"budgets": {"disk": "8MiB"}})
    pid = live.background("while :; do sleep 0.01; done")
    assert live.run("head -c 20M /dev/zero > big; while :; do :; done", status=124)["budget"] == "disk"
    live.sh("sleep 0.6")
    assert live.json("output", pid)["running"]
    assert live.run("head -c 4M /dev/zero > more", status=124)["budget"] == "disk"


def test_a_disk_overrun_ends_the_command_that_wrote_and_not_the_busier_or_later_one(live):
    live.start(manifest={"budgets": {"disk": "8MiB"}})
    writer = live.background("read go; head -c 20M /dev/urandom > big; sleep 300")
    spinner = live.background("while :; do :; done")
    live.remand("input", writer, input="go\n")
    while live.json("output", writer)["running"]:
        live.sh("true")
    assert live.json("output", writer)["budget"] == "disk" and live.json("output", spinner)["running"]


def test_a_sandbox_over_its_disk_budget_does_not_grow_with_each_command(live):
    live.start(manifest={"budgets": {"disk": "8MiB"}})
    live.run("head -c 20M /dev/zero > big", status=124)
    assert live.run("head -c 20M /dev/zero > more", status=124)["budget"] == "disk"
    assert (
        "not write any" in live.run('python3 -c \'print(1, file=open("more", "w"), flush=True)\'', status=1)["message"]
    )
    assert live.sh("wc -c < more") == "0\n"
    statuses = [
        live.remand("exec", "-c", f"mkdir {n}; cd {n}; touch $(seq 600)", status=None).returncode for n in range(6)
    ]
    assert statuses == [124] * 4 + [125] * 2
    # Each of these ends with the sandbox still over its budget.
    assert live.remand("fs ls", "0").stdout
    live.remand("fs rm", "-r", *"0123")
    live.remand("fs rm", "big")
    assert live.sh("echo room > more; cat more") == "room\n"


def test_an_apply_that_has_waited_does_not_bring_an_older_version(box, live):
    live.start()
    live.sh("echo half > file")
    workspace = os.open(box.workspace, os.O_RDONLY)
    fcntl.flock(workspace, fcntl.LOCK_EX)
    late = box.spawn("remand", "apply", *live.naming)
    assert b"waiting for another apply" in late.stderr.readline()
    late.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, late.pid, os.WSTOPPED)
    os.close(workspace)
    live.sh("echo whole > file", "--apply")
    late.send_signal(signal.SIGCONT)
    late.communicate()
    assert (late.returncode, (box.workspace / "file").read_text()) == (0, "whole\n")
