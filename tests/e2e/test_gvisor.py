"""The isolation gvisor: that it is what runs, what it refuses, and where it differs.

`scripts/test gvisor` runs the rest of the suite on it.
"""
import json
import os
import shutil
from pathlib import Path

import pytest
from batch_helpers import EDITS, batch_of, fill_for_edits, results_in
from examples import claims
from harness import kinds, processes_with, snapshot, wait_until, write

pytest_plugins = ["live_fixtures", "network_fixtures"]

GVISOR = ["--isolation", "gvisor"]
TIERS = ["namespaces", "gvisor"]


@pytest.fixture(autouse=True)
def choose_tiers_by_hand(box):
    box.env.pop("REMAND_ISOLATION", None)


def kernel_of(box, *flags, **options):
    """The tier by the workload's own evidence, which must be what the result says."""
    result = box.task("uname -r; ls /proc", *flags, **options)
    release, *entries = result["stdout"].split()
    is_hosts = release == os.uname().release
    assert ("interrupts" in entries) == is_hosts
    assert result["enforcement"]["isolation"] == ("namespaces" if is_hosts else "gvisor")
    return result["enforcement"]["isolation"]


def refusal(box, *flags, **options):
    marker = box.root / "marks"
    marker.mkdir(exist_ok=True)
    result = box.task(f"touch {marker}/ran", "--mount", f"{marker}:write-through", *flags, status=125, **options)
    assert not (marker / "ran").exists()
    return result["error"]


def test_the_workload_is_on_the_kernel_that_was_asked_for(box):
    assert kernel_of(box) == "namespaces"
    assert kernel_of(box, *GVISOR) == "gvisor"
    assert kernel_of(box, manifest={"isolation": "gvisor"}) == "gvisor"
    assert kernel_of(box, "-m", "untrusted") == "gvisor"
    assert kernel_of(box, env={"REMAND_ISOLATION": "gvisor"}) == "gvisor"
    assert kernel_of(box, "-m", "untrusted", env={"REMAND_ISOLATION": "namespaces"}) == "gvisor"


@pytest.mark.parametrize("tier", TIERS)
def test_the_host_has_a_process_of_the_workloads_only_without_gvisor(box, tier):
    script = f"echo ready; read line; : {box.root.name}"
    running = box.spawn("remand", "run", "--isolation", tier, "-c", script)
    assert running.stdout.readline() == b"ready\n"
    # remand itself has the marker too, and so has a child of its own until that has taken its name.
    wait_until(lambda: len(processes_with(f"read line; : {box.root.name}")) == (1 if tier == "gvisor" else 2))
    running.communicate(b"\n")
    assert running.returncode == 0


def test_the_same_task_gives_the_same_diff_on_both_tiers(box, snapshot_kind):
    fill_for_edits(box)
    box.write("mapped", "0123456789")
    mapping = "import mmap; f = open('mapped', 'r+b'); mmap.mmap(f.fileno(), 0)[:2] = b'ab'"
    script = f'{EDITS}; mkdir -p new/deep; printf "\\0\\1" > new/deep/bytes; python3 -c "{mapping}"'
    results = [box.task(script, "--isolation", tier, manifest={"snapshot": snapshot_kind}) for tier in TIERS]
    assert kinds(results[0])["moved/inner"] == "renamed" and kinds(results[0])["mapped"] == "modified"
    assert results[0]["changes"] == results[1]["changes"] and results[0]["digest"] == results[1]["digest"]
    patches = [box.remand("diff", result["id"], "--patch", text=False).stdout for result in results]
    assert patches[0] == patches[1]


def test_git_moves_a_folder_and_commits(box):
    box.repository({"old/a": "a\n", "old/deep/b": "b\n"})
    script = "git mv old new; git commit -qm moved; git status --short; git ls-files; cat new/deep/b"
    result = box.task(script, *GVISOR)
    assert result["stdout"] == "new/a\nnew/deep/b\nb\n" and result["enforcement"]["snapshot"] == "overlay"


def test_the_workload_has_the_callers_ids_and_no_power_over_init(box):
    box.write("mine")
    script = """
        id -u; id -g; stat -c %u mine; grep -c 'CapEff:.0*$' /proc/self/status
        kill -KILL 1 || echo no signal
        (: <>/proc/1/fd/0) || (: <>/proc/1/fd/1) || (: </proc/1/mem) || echo no descriptors
        ls /proc/self/fd | wc -l
    """
    ids = [str(os.getuid()), str(os.getgid()), str(os.getuid())]
    assert box.inside(script, *GVISOR).splitlines() == [*ids, "1", "no signal", "no descriptors", "4"]


@pytest.mark.as_root
def test_root_has_no_capability_in_the_guest(box):
    result = box.task("id -u; grep CapEff /proc/self/status; echo x > made; cat /etc/shadow || echo closed", *GVISOR)
    assert result["stdout"].split() == ["0", "CapEff:", "0" * 16, "closed"] and kinds(result) == {"made": "added"}


def test_the_program_of_the_guests_init_cannot_be_changed(box, live):
    programs = box.own_programs()
    before = snapshot(programs, times=True)
    live.start(*GVISOR)
    live.sh("touch plain; ln -s plain harmless; ln -s /proc/self/exe hostile")
    live.remand("fs write", "-a", "harmless", input="more")
    assert "Read-only" in live.remand("fs write", "-a", "hostile", input="more", status=1).stderr
    assert live.sh("cat plain") == "more" and snapshot(programs, times=True) == before


def test_a_command_cannot_leave_its_group_or_fill_dev(box):
    leave = """
        for top in /proc/1/fd/*; do
            if [ "$(stat -fLc %T $top 2>/dev/null)" = cgroupfs ]; then echo found; echo $$ > $top/cgroup.procs || :; fi
        done
        echo more > /dev/file || echo closed
        for n in $(seq 15); do sleep 2 & done; wait
    """
    box.task(leave, *GVISOR, manifest={"budgets": {"processes": 40}})
    result = box.task(leave, *GVISOR, manifest={"budgets": {"processes": 10}}, status=124)
    assert result["budget"] == "processes" and result["stdout"] == "found\nfound\nclosed\n"


def test_a_terminals_unfiltered_leader_cannot_be_traced(box):
    script = "echo 0 > /proc/sys/kernel/yama/ptrace_scope; sleep 9 & for pid in $! $PPID; do head -c0 /proc/$pid/mem"
    script += " 2>/dev/null && : </proc/$pid/mem && echo open || echo closed; done"
    master, slave = os.openpty()
    with open(master), open(slave):
        assert box.remand("run", *GVISOR, "-c", script, stdin=slave).stdout.split() == ["open", "closed"]


def test_a_replay_and_a_clone_are_not_weaker_than_asked(box, live):
    recorded = box.task("true", *GVISOR)["id"]
    for flags, tier in (([], "gvisor"), (["--isolation", "namespaces"], "namespaces")):
        assert box.json("replay", recorded, *box.manifest({}), *flags)["enforcement"]["isolation"] == tier
    live.start()
    for key, tier in (("same", "namespaces"), ("raised", "gvisor")):
        box.remand("clone", "k", "--key", key, env={"REMAND_ISOLATION": tier})
        assert box.json("exec", key, "-c", "true")["enforcement"]["isolation"] == tier


def test_the_files_of_runsc_are_out_of_reach(box):
    script = "for path in /bundle /state /guest /init /../bundle /dev/.remand/*; do test ! -e $path; done; ls /"
    assert set(box.inside(script, *GVISOR).split()) - set(box.inside("ls /").split()) <= {"sys"}


def path_without_runsc(box):
    folder = box.root / "bin"
    folder.mkdir()
    (folder / "remand").symlink_to(shutil.which("remand"))
    return folder


def test_a_missing_runsc_is_refused_and_doctor_says_so(box):
    bare = {"PATH": str(path_without_runsc(box))}
    error = refusal(box, *GVISOR, env=bare)
    assert error["code"] == "setup_failed" and "needs runsc" in error["message"]
    assert refusal(box, "-m", "untrusted", env=bare) == error

    def check(**options):
        return next(check for check in box.json("doctor", **options)["checks"] if check["name"] == "gvisor")

    assert check(env=bare)["status"] == "gap" and "needs runsc" in check(env=bare)["remedy"]
    assert check()["status"] == "ok" and os.path.realpath(shutil.which("runsc")) in check()["detail"]


@pytest.mark.parametrize("way", ["a folder", "a relative entry", "a link to it", "a link in it"])
def test_runsc_is_never_taken_from_the_workspace(box, way):
    real = shutil.which("runsc")
    outside = path_without_runsc(box)
    inside = box.workspace / "bin"
    inside.mkdir()
    if way == "a link in it":
        (inside / "runsc").symlink_to(real)
    else:
        shutil.copy(real, inside)
    if way == "a link to it":
        (outside / "runsc").symlink_to(inside / "runsc")
    entry = {"a relative entry": "bin", "a link to it": outside}.get(way, inside)
    assert "needs runsc" in refusal(box, *GVISOR, env={"PATH": f"{entry}:{outside}"})["message"]
    assert kernel_of(box, *GVISOR, env={"PATH": f"{entry}:{box.env['PATH']}"}) == "gvisor"


def test_nor_when_a_workload_can_write_its_further_programs(box):
    folder = path_without_runsc(box)
    shutil.copy(shutil.which("runsc"), folder)
    (folder / "gvisor-bin/inner").mkdir(parents=True)
    env = {"PATH": f"{folder}"}
    box.remand("run", *GVISOR, "--mount", f"{folder}/gvisor-bin/inner:ro", "--", "/bin/true", env=env)
    assert "can write there" in refusal(box, *GVISOR, "--mount", f"{folder}/gvisor-bin/inner:cow", env=env)["message"]


def test_a_runsc_that_fails_runs_nothing(box):
    folder = path_without_runsc(box)
    write(folder / "runsc", "not a program", 0o755)
    error = refusal(box, *GVISOR, env={"PATH": str(folder)})
    assert error["code"] == "setup_failed" and "cannot execute runsc: Exec format error" in error["message"]
    assert box.json("ls") == []


def policy(box, **content):
    return {"policies": [write(box.root / "policy.json", json.dumps(content))]}


EXEC_RULE = {"id": "no-rm", "when": {"action": "exec", "program": "rm"}, "then": "deny"}
EXEC_BREAKER = {"id": "many", "on": "exec", "count": 1000, "then": "stop"}


def fifo(box):
    os.mkfifo(box.root / "fifo")
    return {"mounts": [{"path": box.root / "fifo", "mode": "write-through"}]}


@pytest.mark.parametrize(
    "named, make, flags",
    [
        ("the device /dev/zero", lambda box: {"devices": ["/dev/zero"]}, []),
        ("/fifo", fifo, []),
        ("the mount /sys/class", lambda box: {"mounts": ["/sys/class"]}, []),
        ("the system call profile nested", lambda box: {"syscalls": "nested"}, []),
        ('the exec rule "no-rm"', lambda box: policy(box, rules=[EXEC_RULE]), []),
        ('the exec breaker "many"', lambda box: policy(box, breakers=[EXEC_BREAKER]), []),
        ("--trace", lambda box: {}, ["--trace"]),
    ],
    ids=["device", "fifo", "sys", "nested", "rule", "breaker", "trace"],
)
def test_what_the_tier_cannot_give_is_refused_by_name(box, named, make, flags):
    manifest = make(box)
    assert kernel_of(box, *flags, manifest=manifest) == "namespaces"
    error = refusal(box, *GVISOR, *flags, manifest=manifest)
    assert error["code"] == "unsupported" and named in error["message"]


def test_require_cgroup_is_refused_by_name(box):
    error = refusal(box, *GVISOR, manifest={"budgets": {"require_cgroup": True}})
    assert error["code"] == "unsupported" and "budgets.require_cgroup" in error["message"]
    assert kernel_of(box, *GVISOR, manifest={"budgets": {"require_cgroup": False}}) == "gvisor"


def test_an_exec_rule_that_is_added_later_is_turned_down(box, live):
    live.start(*GVISOR, manifest=policy(box))
    assert "last good policy" not in live.remand("exec", "--", "true").stderr
    policy(box, rules=[EXEC_RULE])
    live.sh("true")
    assert 'the exec rule "no-rm"' in live.audit("policy")[-1]["error"]


STRANGERS = {"id": "strangers", "when": {"context.author": {"ne": "staff"}}, "isolation": "gvisor"}


@claims("docs/policies.md", "Requiring gVisor")
def test_a_policy_requires_the_tier_by_context(box, example):
    manifest = policy(box, **json.loads(f"{{{example}}}"))
    assert kernel_of(box, "--context", "author=staff", manifest=manifest) == "namespaces"
    assert kernel_of(box, "--context", "author=anyone", "--isolation", "namespaces", manifest=manifest) == "gvisor"
    assert kernel_of(box, manifest=manifest) == "gvisor"
    staffs = box.task("true", "--context", "author=staff", manifest=manifest)["id"]
    for flags, tier in ((["--context", "author=staff"], "namespaces"), ([], "gvisor")):
        assert box.json("replay", staffs, *flags)["enforcement"]["isolation"] == tier
    for author, tier in (("staff", "namespaces"), ("anyone", "gvisor")):
        explained = box.json("explain", *box.manifest(manifest), "--context", f"author={author}")
        assert explained["manifest"]["isolation"] == tier
    assert kernel_of(box, manifest=policy(box, require=[STRANGERS], mode="shadow")) == "namespaces"


def test_a_command_whose_context_requires_the_tier_is_refused_without_it(box, lives):
    manifest = policy(box, require=[STRANGERS])
    weak, strong = lives("weak"), lives("strong")
    weak.start("--context", "author=staff", manifest=manifest)
    strong.start("--context", "author=anyone", manifest=manifest)
    assert weak.run("true")["enforcement"]["isolation"] == "namespaces"
    error = weak.run("touch ran", "--context", "author=anyone", status=125)["error"]
    assert '"strangers"' in error["message"] and weak.changes() == {}
    assert strong.run("true", "--context", "author=anyone")["enforcement"]["isolation"] == "gvisor"


def test_a_ceiling_and_explain_know_the_tier(box):
    bound = {"REMAND_CEILING": str(write(box.root / "ceiling.json", '{"isolation": "gvisor"}'))}
    assert refusal(box, env=bound)["code"] == "above_ceiling"
    assert kernel_of(box, *GVISOR, env=bound) == "gvisor"
    covered = "gVisor answers the system calls"
    assert covered in box.remand("explain", *GVISOR).stdout and covered not in box.remand("explain").stdout
    older = box.manifest({"isolation": "gvisor"})[1]
    assert "without gVisor" in box.remand("explain", "--since", older, status=1).stdout


def test_each_exec_is_logged_even_one_that_gvisor_cannot_describe(box):
    script = r"""cd /usr; sh -c '/bin/echo deep; :'; /bin/true "$(printf '\377')"; /nowhere || :"""
    result = box.task(script, *GVISOR)
    own, *nested = box.audit(result, "exec")
    assert own["by"] == "caller" and result["enforcement"]["execs"] == "trace-points"
    assert [record["argv"] for record in nested] == [["sh", "-c", "/bin/echo deep; :"], ["/bin/echo", "deep"], []]
    assert [record.get("incomplete", False) for record in nested] == [False, False, True]
    assert nested[1]["cwd"] == "/usr"


def test_the_commands_of_a_live_sandbox_share_one_kernel(box, live):
    live.start(*GVISOR)
    serve = "import socket; s = socket.socket(1); s.bind('/tmp/s'); s.listen(); print(flush=True)"
    pid = live.background(f"exec python3 -c \"{serve}; s.accept()[0].send(b'hello'); input()\"")
    wait_until(lambda: live.remand("output", pid).stdout)
    ask = "import socket; s = socket.socket(1); s.connect('/tmp/s'); print(s.recv(9).decode())"
    assert live.sh(f'python3 -c "{ask}"; cat /proc/[0-9]*/comm | grep -c python3') == "hello\n1\n"
    assert {record["command"] for record in live.audit("exec") if record["argv"][0] == "python3"} == {1, 2}
    live.remand("kill", pid)
    assert live.sh("cat /proc/[0-9]*/comm | grep -c python3 || :") == "0\n"


def test_the_guest_sees_a_rewind_a_refresh_and_a_grant_and_hides_no_write(box, live):
    box.write("file", "host 1\n")
    write(box.root / "data/note", "granted\n")
    live.start(*GVISOR)
    assert live.sh(f"cat file; echo one > made; echo one > /tmp/made; test ! -e {box.root}/data") == "host 1\n"
    live.remand("checkpoint", "first")
    live.background("exec 3> open; echo unflushed >&3; touch /tmp/written; read line")
    live.sh("until test -e /tmp/written; do sleep .05; done; echo two > made; echo two > /tmp/made")
    assert "+unflushed" in live.remand("diff", "--patch").stdout
    live.remand("rewind", "first")
    assert live.sh("cat made /tmp/made; ls") == "one\none\nfile\nmade\n"

    box.host("echo host 2 > saved; mv saved file")
    live.remand("refresh")
    assert (
        "restart" not in live.remand("grant", "--mount", box.root / "data", env={"REMAND_ISOLATION": "gvisor"}).stderr
    )
    assert live.sh(f"cat file {box.root}/data/note") == "host 2\ngranted\n"


def test_a_hog_is_ended_and_the_guest_goes_on(box, live):
    live.start(*GVISOR, manifest={"budgets": {"memory": "64MiB", "processes": 20, "cpu_time": "3s", "disk": "16MiB"}})
    sleeper = live.background("read line; echo $line")
    hogs = {
        "memory": "probe memory private 200 30000",
        "processes": "for n in $(seq 25); do sleep 30 & done; wait",
        "cpu_time": "timeout 40 sh -c 'while :; do :; done'",
        "disk": "fallocate -l 64MiB large",
    }
    for budget, script in hogs.items():
        result = live.run(script, status=124)
        assert (result["budget"], result["enforcement"][budget]) == (budget, "watchdog")
    live.remand("input", sleeper, input="alive\n")
    assert live.remand("output", sleeper, "--wait").stdout == "alive\n"


def test_a_refused_preallocation_does_not_end_another_command_that_writes(live):
    live.start(*GVISOR, manifest={"budgets": {"disk": "16MiB"}})
    writer = live.background("while [ ! -e done ]; do head -c 64K /dev/zero > small; sleep .05; done; echo alive")
    live.sh("until [ -e small ]; do sleep .05; done; sleep 1")
    assert live.run("fallocate -l 64MiB large", status=124)["budget"] == "disk"
    live.sh("fallocate -l 1MiB large; touch done")
    assert live.remand("output", writer, "--wait").stdout == "alive\n"


def test_a_timeout_or_a_lost_caller_leaves_no_process_in_the_guest(live):
    live.start(*GVISOR)
    script = "trap '' TERM; setsid sleep 300 & echo ready; sleep 300"

    def sleepers():
        return live.sh("cat /proc/[0-9]*/comm 2>/dev/null || :").split().count("sleep")

    assert live.run(script, "--timeout", "1s", status=124)["budget"] == "wall" and sleepers() == 0
    with live.spawn(script) as caller:
        wait_until(lambda: sleepers() == 2)
        caller.kill()
    wait_until(lambda: sleepers() == 0)


def descendants_of(pid):
    children = [int(word) for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    return children + [below for child in children for below in descendants_of(child)]


def test_killing_remand_leaves_nothing_of_gvisor_and_keeps_the_changes(box):
    with box.spawn("remand", "run", *GVISOR, "-c", "touch early; echo ready; read line") as run:
        run.stdout.readline()
        commands = {pid: Path(f"/proc/{pid}/cmdline") for pid in descendants_of(run.pid)}
        assert any(b"runsc-sandbox" in command.read_bytes() for command in commands.values())
        run.kill()
        wait_until(lambda: not set(commands) & set(processes_with("runsc")))
    wait_until(lambda: box.json("ls")[0]["status"] == "interrupted")
    assert kinds(box.json("diff")) == {"early": "added"}


def test_a_read_only_file_stays_as_it_is_and_the_denial_is_explained(box):
    file = write(box.root / "data/file", "whole")
    before = snapshot(file.parent, times=True)
    script = f"touch {file} || :; chmod 600 {file} || :; echo more >> {file} || :; touch /usr/planted"
    result = box.task(script, *GVISOR, "--mount", file.parent, status=1)
    assert snapshot(file.parent, times=True) == before
    assert {denial["target"] for denial in result["denials"]} == {str(file), "/usr/planted"}
    box.task(script, *GVISOR, "--mount", f"{file.parent}:write-through", status=1)
    assert file.read_text() == "wholemore\n"


def test_the_profile_holds_in_the_guest(box):
    netlink = "python3 -c 'import socket; socket.socket(16, 3)'"
    box.task(netlink, *GVISOR)
    assert "not supported" in box.task(netlink, *GVISOR, manifest={"syscalls": "strict"}, status=1)["stderr"]


def test_egress_and_a_secret(lab, site):
    secret = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}
    manifest = {"isolation": "gvisor", "egress": site.entries(), "secrets": [secret]}
    script = 'curl -fs -H "Authorization: Bearer $TOKEN" https://api.test/; env; curl -s https://other.test/ || :'
    result = lab.task(script, manifest=manifest, env={"REAL": "a-value-of-some-length"})
    assert [request.headers["Authorization"] for request in site.requests] == ["Bearer a-value-of-some-length"]
    assert "a-value-of-some-length" not in json.dumps(result)
    assert [denial["target"] for denial in result["denials"]] == ["other.test"]


def test_a_batch_uses_the_tier(box):
    fill_for_edits(box)
    tasks = [{"id": tier, "command": EDITS, "manifest": box.manifest({"isolation": tier})[1]} for tier in TIERS]
    box.remand(*batch_of(box, tasks))
    results = results_in(box.root / "out")
    assert [results[tier]["enforcement"]["isolation"] for tier in TIERS] == TIERS
    assert results["gvisor"]["digest"] == results["namespaces"]["digest"] and results["gvisor"]["changes"]
