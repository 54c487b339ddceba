"""Each budget ends a runaway and spares a task just under it. The virtual machine runs these on cgroups."""
import json
import os
import re

import pytest
from harness import PATIENCE, kinds
from tiers import by_tier

pytestmark = pytest.mark.boundary
ON_CGROUP = os.environ.get("REMAND_CGROUP", "none") != "none"
# Long enough for any budget to strike first. A hog that nothing stops ends by itself, and fails its test.
HOLD = 30_000
MIB = 1 << 20
# Under an emulator, starting a shell can take a second of CPU time, and the watchdog looks up to a second apart.
SLOWNESS = 1 if PATIENCE <= 60 else 4


def overrun(box, script, name, limit, *, prefix=(), **manifest):
    flags = box.manifest({"budgets": {name: limit}, **manifest})
    done = box.call(*prefix, "remand", "run", "--json", *flags, "-c", "echo > early; " + script, status=124)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["budget"]) == ("over_budget", name)
    assert re.search(f"the limit is {limit} and the command reached [0-9].*Raise budgets.{name}", done.stderr)
    assert kinds(result)["early"] == "added"
    [record] = box.audit(result, "budget")
    assert (record["budget"], record["mechanism"]) == (name, result["enforcement"][name])
    return result


def within(box, script, **budgets):
    result = box.task(script, manifest={"budgets": budgets})
    assert result["stdout"].endswith("ok\n")
    return result


MEMORY_HOGS = {
    "one process": "probe memory private {mib} {hold}",
    "a shared mapping": "probe memory shared {mib} {hold}",
    "many processes": "probe children {mib} 1 0 {hold}",
    "tmpfs": "probe fill /tmp/hog {mib} {hold}",
    "an unlinked file in /dev/shm": "probe fill /dev/shm/hog {mib} {hold} unlinked",
    "a memfd": "probe memory memfd {mib} {hold}",
    "System V segments": "probe memory sysv {mib} {hold}",
}


@pytest.mark.parametrize("hog", MEMORY_HOGS)
def test_memory(box, hog):
    result = overrun(box, MEMORY_HOGS[hog].format(mib=80, hold=HOLD), "memory", "48MiB")
    assert result["enforcement"]["memory"] == ("cgroup" if ON_CGROUP else "watchdog")
    assert result["usage"]["peak_memory_bytes"] >= 48 * MIB
    # In an emulator, the last of many processes starts long after the first. A look for memfds is dear there, so it
    # may come only once a second.
    mib, hold = {"many processes": (32, 3000), "a memfd": (42, 2500)}.get(hog, (42, 200))
    fits = within(box, MEMORY_HOGS[hog].format(mib=mib, hold=hold), memory="48MiB")
    assert fits["usage"]["peak_memory_bytes"] >= by_tier(32, guest=16) * MIB


def test_memory_that_processes_share_counts_once(box):
    within(box, "probe children 8 0 40 300", memory="48MiB")


def test_the_next_task_runs_after_a_memory_hog(box):
    assert box.task(f"probe memory private 80 {HOLD}", "--memory", "32MiB", status=124)["budget"] == "memory"
    assert box.probe("memory private 16 0", "--memory", "32MiB") == "ok"


@pytest.mark.parametrize(
    "script",
    [
        f"probe children 200 0 0 {HOLD}",
        f"probe threads 200 {HOLD}",
        "for n in $(seq 200); do sleep 30 & done; wait",
        # bash tries a refused fork again. A tree that gives up at once can be gone before the watchdog looks.
        "bash -c 'split() { if [ $1 = 0 ]; then sleep 30; else split $(($1-1)) | split $(($1-1)); fi; }; split 7'",
    ],
)
def test_processes(box, script):
    result = overrun(box, script, "processes", 20)
    assert result["enforcement"]["processes"] == ("cgroup" if ON_CGROUP else by_tier("rlimit", guest="watchdog"))
    assert 20 <= result["usage"]["peak_processes"] < by_tier(40, guest=80)


def test_processes_up_to_the_limit(box):
    within(box, "exec probe children 19 0 0 300", processes=20)


@pytest.mark.parametrize("script", ["spin 20000", "spin-children 4000 5 waited", "spin-children 4000 5 ignored"])
def test_cpu_time(box, script):
    result = overrun(box, "probe " + script, "cpu_time", f"{SLOWNESS}s")
    assert result["enforcement"]["cpu_time"] == ("cgroup" if ON_CGROUP else "watchdog")
    assert result["usage"]["cpu_ms"] >= SLOWNESS * 1000


def test_cpu_time_counts_work_and_not_waiting(box):
    # The probe reads its own clock, and a guest's goes on while the host runs something else.
    assert within(box, "sleep 3; probe spin 700", cpu_time="3s")["usage"]["cpu_ms"] >= by_tier(690, guest=100)


def test_cpus_holds_the_workload_to_its_share(box):
    result = within(box, f"probe spin {500 if ON_CGROUP else 500 * SLOWNESS**2}", cpus=0.25)
    assert result["enforcement"]["cpus"] == ("cgroup" if ON_CGROUP else "watchdog")
    # A busy machine only makes the share smaller.
    assert result["usage"]["cpu_ms"] / result["usage"]["wall_ms"] < 0.35, result["usage"]


DISK_FILLERS = {
    "a file": "probe fill hog {mib} {hold}",
    "a file in a closed folder": "mkdir d; exec 3> d/hog; chmod 0 d; probe fill /dev/fd/3 {mib} {hold}",
    "an unlinked file": "probe fill hog {mib} {hold} unlinked",
    "temporary space": "probe fill /tmp/hog {mib} {hold}",
    "both together": "probe fill hog $(({mib}/2)) 0; probe fill ~/hog $(({mib}/2)) {hold}",
    "a file, and quickly gone": "exec probe fill hog {mib} 0",
    "preallocation": "fallocate -l {mib}M hog; fallocate -l {mib}M hog; echo ok",
    "empty files": "mkdir d; probe files d $(({mib}*256)) {hold}",
    "empty files in temporary space": "probe files /tmp $(({mib}*256)) {hold}",
}


@pytest.mark.parametrize("filler", DISK_FILLERS)
def test_disk(box, filler):
    result = overrun(box, DISK_FILLERS[filler].format(mib=6, hold=HOLD), "disk", "3MiB")
    assert result["enforcement"]["disk"] == "watchdog"
    within(box, DISK_FILLERS[filler].format(mib=2, hold=200), disk="2100KiB")


def test_the_log_counts_against_the_disk(box):
    script = "words=$(seq 15000); for n in $(seq 40); do /bin/true $words; done; echo ok"
    within(box, script, disk="64MiB")
    overrun(box, script, "disk", "1MiB")


def test_a_large_preallocation_never_happens(box):
    assert overrun(box, "fallocate -l 1G hog", "disk", "3MiB")["usage"]["peak_disk_bytes"] < MIB
    assert box.probe(f"call ioctl 0 {0x40305828} 0") == "EOPNOTSUPP"


def test_sparse_files_and_the_workspace_itself_are_free(box, snapshot_kind):
    box.write("large", b"x" * 4 * MIB)
    manifest = {"budgets": {"disk": "1MiB"}, "snapshot": snapshot_kind}
    result = box.task("truncate -s 500G sparse; echo end >> sparse", manifest=manifest)
    assert result["changes"][0]["after"]["size"] == 500 * 1024 * MIB + 4


# The first is slowed, so that a disk this small outlasts the watchdog's interval.
@pytest.mark.parametrize("script", ["for n in $(seq 100); do probe fill $n 3 30; done", "fallocate -l 150M hog"])
def test_the_floor_keeps_a_disk_from_filling_and_the_changes_reviewable(box, script):
    box.state.mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(160 * MIB), "--tmpfs", box.state]
    result = json.loads(box.call(*small_disk, "remand", "run", "--json", "-c", script, status=124).stdout)
    assert result["budget"] == "disk" and "floor" in result["message"] and result["changes"]
    box.call(*small_disk, "remand", "run", "--", "probe", "fill", "hog", "20", "100")


@pytest.mark.parametrize("stream", ["", ">&2"])
def test_output(box, stream):
    result = overrun(box, f"yes {stream}", "output", "64KiB")
    assert len(result["stdout"] + result["stderr"]) == 65536
    within(box, "head -c 65533 /dev/zero; echo ok", output="64KiB")


def test_wall(box):
    overrun(box, "sleep 30", "wall", "2s")
    within(box, "echo ok", wall="1m")


def test_the_defaults(box):
    limits = box.task("true")["limits"]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert set(limits) == {"memory_bytes", "processes"}
    assert limits["processes"] == 4096 and 0 < limits["memory_bytes"] <= memory * 3 / 4


def test_require_cgroup_refuses_the_watchdog(box):
    manifest = {"budgets": {"require_cgroup": True}}
    result = box.task("touch ran", manifest=manifest, env={"REMAND_CGROUP": "none"}, status=125)
    assert "require_cgroup" in result["error"]["message"] and not box.state.exists()
    box.task("true", manifest=manifest, status=0 if ON_CGROUP else 125)


def test_a_cgroup_that_is_named_and_unusable_is_an_error(box):
    result = box.task("true", env={"REMAND_CGROUP": str(box.root)}, status=125)
    assert "not a directory of the cgroup v2 tree" in result["error"]["message"]


@pytest.mark.as_root
@pytest.mark.parametrize("prefix", [[], ["setpriv", "--bounding-set", "-setuid,-setgid"]])
def test_budgets_hold_for_root(box, prefix):
    overrun(box, f"probe children 200 0 0 {HOLD}", "processes", 20, prefix=prefix)
    overrun(box, f"probe memory memfd 80 {HOLD}", "memory", "48MiB", prefix=prefix)
    overrun(box, f"probe fill hog 6 {HOLD} unlinked", "disk", "3MiB", prefix=prefix)
    overrun(box, "probe spin 20000", "cpu_time", f"{SLOWNESS}s", prefix=prefix)
