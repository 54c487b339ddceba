"""Finding a live sandbox again: keys, owners, manifests, stops and crashes."""
import json
import os
import signal
import stat
import uuid

import pytest
from harness import PATIENCE, processes_with, snapshot, wait_until, write

pytest_plugins = ["live_fixtures"]


def error_of(result):
    return result["error"]["code"]


@pytest.mark.boundary
def test_a_key_leads_back_to_the_same_files(box, live, snapshot_kind):
    box.write("kept", "host")
    box.write("gone/inner", "host")
    before = snapshot(box.workspace, times=True)
    created = live.start(manifest={"snapshot": snapshot_kind})
    live.sh("echo a > new; rm -r gone; echo b > ~/note; echo c > /tmp/note; mkdir shut; echo d > shut/f; chmod 0 shut")
    assert (created["outcome"], live.start()["outcome"]) == ("created", "connected")
    live.remand("stop")
    assert live.status() == "stopped"
    assert error_of(live.run("true", status=125)) == "stopped"
    assert live.changes()["new"] == "added"

    recovered = live.start()
    assert (recovered["outcome"], recovered["id"]) == ("recovered", created["id"])
    assert live.sh("cat new ~/note /tmp/note; ls; stat -c %a shut").split() == "a b c kept new shut 0".split()
    assert snapshot(box.workspace, times=True) == before
    live.remand("discard")
    assert error_of(live.run("true", status=125)) == "not_found"
    assert live.start()["outcome"] == "created"
    assert live.changes() == {}


def test_concurrent_starts_yield_one_sandbox(box, live):
    starts = [box.spawn("remand", "start", "--json", "--key", "k") for _ in range(8)]
    answers = [json.loads(start.communicate(timeout=PATIENCE)[0]) for start in starts]
    assert sorted(answer["outcome"] for answer in answers) == ["connected"] * 7 + ["created"]
    assert len({answer["id"] for answer in answers}) == len(box.json("ls")) == 1


@pytest.mark.parametrize("key", ["../../x", "a b\nc", "ключ", "k" * 5000, "-x", "\udcff"])
def test_any_string_is_a_key(box, lives, key):
    box.remand("start", f"--key={key}")
    assert box.remand("exec", f"--key={key}", "--", "echo", "here").stdout == "here\n"


def test_owners_do_not_meet(box, lives):
    alice, bob = lives("k", "alice"), lives("k", "bob")
    identifier = alice.start()["id"]
    alice.sh("echo private > note")
    assert error_of(bob.run("cat note", status=125)) == "wrong_owner"
    for command in ("exec -c true", "diff", "stop", "discard", "ps", "log", "rewind", "fs read note"):
        assert error_of(box.json(*command.split(), "--id", identifier, "--owner", "bob", status=125)) == "wrong_owner"
    assert bob.start()["outcome"] == "created"
    assert (bob.sh("ls"), alice.sh("ls")) == ("", "note\n")


def test_the_socket_is_the_users_alone_and_out_of_the_workloads_sight(box, live):
    socket = box.state / "sandboxes" / live.start()["id"] / "control"
    assert stat.S_ISSOCK(socket.stat().st_mode) and stat.S_IMODE(socket.stat().st_mode) == 0o600
    assert live.sh(f"test -e {box.state} || echo absent; ls /proc/self/fd").split() == ["absent", "0", "1", "2", "3"]


def test_another_manifest_is_shown_and_adopted_only_on_request(box, live):
    live.start("--env", "MODE=old")
    live.sh("echo kept > file")
    refusal = live.start("--env", "MODE=new", status=125)["error"]
    assert refusal["code"] == "manifest_changed"
    assert '- env.set.MODE: "old"; + env.set.MODE: "new"' in refusal["message"]
    assert live.sh("echo $MODE") == "old\n"
    live.start("--env", "MODE=new", "--update")
    assert live.sh("echo $MODE; cat file") == "new\nkept\n"
    assert live.audit("start")[-1]["update"] == ['- env.set.MODE: "old"', '+ env.set.MODE: "new"']
    assert live.audit("stop")[-1]["reason"] == "update"


def test_an_update_that_would_drop_changes_is_refused(box, live):
    live.start()
    live.sh("echo kept > file")
    (box.root / "other").mkdir()
    assert error_of(live.start("-C", box.root / "other", "--update", status=125)) == "manifest_changed"
    assert live.sh("cat file") == "kept\n"


def test_the_log_says_who_created_used_and_ended_it(lives):
    live = lives("thread", "alice")
    trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    live.start("--label", "agent=coder")
    live.start("--label", "agent=second")
    live.sh("/bin/true", "--label", "tool=shell", env={"TRACEPARENT": trace})
    live.remand("stop", "--label", "why=done")
    start, command, nested = live.audit("start")[0], *live.audit("exec")
    assert (start["owner"], start["key"], start["labels"]) == ("alice", "thread", {"agent": "coder"})
    assert live.audit("attach")[0]["labels"] == {"agent": "second"}
    assert (command["labels"], command["traceparent"], command["owner"]) == ({"tool": "shell"}, trace, "alice")
    assert nested["command"] == command["command"]
    assert [(stop["reason"], stop["labels"]) for stop in live.audit("stop")] == [("requested", {"why": "done"})]
    live.remand("audit verify")


@pytest.mark.boundary
def test_a_killed_supervisor_leaves_no_process_and_loses_no_file(live):
    marker = uuid.uuid4().hex
    live.start()
    pid = live.background(f"echo said; sleep 300; : {marker}")
    wait_until(lambda: live.remand("output", pid).stdout)
    waiting = live.spawn(f"echo begun; sleep 300; : {marker}", "--result", "/dev/fd/2")
    waiting.stdout.readline()
    live.sh("echo last > file; echo last > /tmp/file")
    os.kill(live.supervisor(), signal.SIGKILL)
    assert '"code":"transport"' in waiting.communicate(timeout=PATIENCE)[1].decode()
    wait_until(lambda: not processes_with(marker) and live.status() == "interrupted")
    assert error_of(live.run("true", status=125)) == "stopped"
    assert [(command["running"], command["outcome"]) for command in live.json("ps")] == [(False, "interrupted")]
    assert live.start()["outcome"] == "recovered"
    assert live.sh("cat file /tmp/file") == "last\nlast\n"
    assert live.remand("output", pid).stdout == "said\n"
    live.remand("audit verify")


def test_after_a_reboot_the_last_synced_checkpoint_is_recovered(box, live):
    history = box.state / "sandboxes" / live.start()["id"] / "history"
    live.sh("echo synced > file")
    live.remand("checkpoint", "safe")
    synced = (history / "state.synced").read_bytes()
    live.sh("echo later > file")
    live.remand("log")
    os.kill(live.supervisor(), signal.SIGKILL)
    wait_until(lambda: live.status() == "interrupted")
    # What a power loss leaves: the synced file, and any part of the rest.
    (history / "state.synced").write_bytes(synced)
    (history / "state").write_bytes(b"")
    assert live.start()["outcome"] == "recovered"
    assert live.sh("cat file") == "synced\n"
    assert [event["kind"] for event in live.json("log")] == ["command", "checkpoint", "command"]


@pytest.mark.parametrize("budget", ["idle", "lifetime"])
def test_a_forgotten_sandbox_is_stopped_and_keeps_its_files(live, budget):
    marker = uuid.uuid4().hex
    live.start(manifest={"budgets": {budget: "2s"}})
    live.sh(f"echo kept > file; sh -c 'sleep 300; : {marker}' &")
    wait_until(lambda: live.status() == "stopped")
    assert not processes_with(marker)
    assert budget in live.run("true", status=125)["error"]["message"]
    assert live.audit("budget")[0]["budget"] == live.audit("stop")[0]["reason"] == budget
    assert live.changes() == {"file": "added"}


def test_a_running_command_is_not_idleness(live):
    live.start(manifest={"budgets": {"idle": "1s"}})
    assert live.sh("sleep 2; echo done") == "done\n"


def test_a_start_that_fails_leaves_nothing(box, live):
    manifest = {"secrets": [{"name": "T", "from": {"env": "UNSET"}, "deliver": "env"}]}
    assert "UNSET" in live.start(manifest=manifest, status=125)["error"]["message"]
    assert box.json("ls") == [] and list((box.state / "keys").iterdir()) == []


@pytest.mark.as_root
def test_root_gets_its_files_back(box, live, snapshot_kind):
    box.write("file", "host")
    live.start(manifest={"snapshot": snapshot_kind})
    live.sh("echo one > file; mkdir made; echo one > /tmp/note")
    live.sh("echo two > file; rmdir made")
    live.remand("rewind")
    box.write("late", "host")
    live.remand("refresh")
    live.remand("stop")
    live.start()
    assert live.sh("echo more >> file; touch made/x /tmp/note late; cat file; stat -c %u made") == "one\nmore\n0\n"
    live.remand("apply")
    assert (box.workspace / "file").read_text() == "one\nmore\n"


def test_an_edited_profile_counts_as_another_manifest(box, live):
    profile = write(box.root / "profile.json", '{"extends": "default"}')
    live.start(manifest={"syscalls": profile})
    live.sh("mkdir a")
    profile.write_text('{"extends": "default", "deny": ["mkdir", "mkdirat"]}')
    assert live.start(status=125)["error"]["code"] == "manifest_changed"
    live.start("--update")
    live.run("mkdir b", status=1)


@pytest.mark.parametrize("is_running", [False, True])
def test_a_sandbox_whose_record_is_damaged_can_be_discarded(box, live, is_running):
    id = live.start()["id"]
    if not is_running:
        live.remand("stop")
    (box.state / "sandboxes" / id / "sandbox.json").write_text("")
    assert f"remand discard --id {id}" in live.start(status=125)["error"]["message"]
    box.remand("discard", "--id", id)
    assert live.start()["outcome"] == "created"


def test_a_key_that_looks_like_a_file_can_be_verified(box, lives):
    lives("v1.2/main").start()
    assert box.json("audit", "verify", "v1.2/main")["valid"]
