"""How far past a budget the watchdog lets a runaway get, what it costs, and what sealing many files costs."""
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from fixtures import fill

MIB = 1 << 20
# What runs, its budget, and the field of `usage` to compare with that budget.
RUNAWAYS: list[tuple[str, str, dict[str, Any], str, int]] = [
    ("memory, one process", "memory private 4000 9000", {"memory": 256 * MIB}, "peak_memory_bytes", 256 * MIB),
    ("memory, 200 processes", "children 200 8 0 9000", {"memory": 256 * MIB}, "peak_memory_bytes", 256 * MIB),
    ("memory, in /tmp", "fill /tmp/hog 4000 9000", {"memory": 256 * MIB}, "peak_memory_bytes", 256 * MIB),
    ("disk, one file", "fill hog 2000 9000", {"disk": 256 * MIB}, "peak_disk_bytes", 256 * MIB),
    ("processes", "children 2000 0 0 9000", {"processes": 256}, "peak_processes", 256),
    ("cpu_time, one process", "spin 9000", {"cpu_time": "1s"}, "cpu_ms", 1000),
    ("cpu_time, 5 ms children", "spin-children 2000 5 waited", {"cpu_time": "1s"}, "cpu_ms", 1000),
]


def argv_for(scratch: Path, budgets: dict[str, Any], *command: str) -> list[str]:
    manifest = scratch / "manifest.json"
    manifest.write_text(json.dumps({"budgets": budgets}))
    return ["remand", "run", "-q", "-m", str(manifest), "-C", str(fill(scratch / "work", 0)), *command]


def result_of(scratch: Path, budgets: dict[str, Any], words: str) -> Any:
    argv = argv_for(scratch, budgets, "--json", "--", "probe", *words.split())
    result = json.loads(subprocess.run(argv, capture_output=True).stdout)
    subprocess.run(["remand", "discard", result["id"]], capture_output=True, check=True)
    return result


def overshoot(scratch: Path) -> None:
    print("\nUse when stopped, as a multiple of the budget (9 rounds)")
    for name, words, budgets, field, limit in RUNAWAYS:
        ratios = [result_of(scratch, budgets, words)["usage"][field] / limit for _ in range(9)]
        print(f"  {name:<44} median {statistics.median(ratios):5.2f}   worst {max(ratios):5.2f}")
    # These children burn CPU one after another, so on a quiet machine the time that passed is theirs.
    hidden = [result_of(scratch, {"cpu_time": "1s"}, "spin-children 2000 5 ignored") for _ in range(9)]
    ratios = [result["usage"]["wall_ms"] / 1000 for result in hidden]
    print(
        f"  {'cpu_time, with SIGCHLD ignored':<44} median {statistics.median(ratios):5.2f}   worst {max(ratios):5.2f}"
    )
    whole, half = (int(result_of(scratch, {"cpus": cpus}, "share 5000")["stdout"].split()[0]) for cpus in (2, 0.5))
    print(f"  CPU time in 5 s: {whole} ms unthrottled, {half} ms with cpus 0.5")


def idle_cost(scratch: Path) -> None:
    print("\nThe supervisor's share of a core while the sandbox sleeps (10 s)")
    tight: dict[str, Any] = {"memory": "32MiB", "disk": "8MiB", "cpu_time": "1m", "cpus": 1}
    usual: dict[str, Any] = {}
    cases = [("default budgets", usual, 0), ("tight budgets", tight, 0), ("100 processes", usual, 99)]
    for name, budgets, sleepers in cases:
        script = f"for n in $(seq {sleepers}); do sleep 99 & done; echo ready; read line"
        argv = argv_for(scratch, budgets, "-c", script)
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
            time.sleep(1)
            before = int(Path(f"/proc/{supervisor.pid}/schedstat").read_text().split()[0])
            time.sleep(10)
            used_ns = int(Path(f"/proc/{supervisor.pid}/schedstat").read_text().split()[0]) - before
        print(f"  {name:<44} {used_ns / 1e8:5.2f}%")


def sealing(scratch: Path) -> None:
    print("\nSealing and teardown, after the command")
    scripts = {
        f"{count:,} empty files": f"for n in $(seq {count // 1000}); do mkdir $n; probe files $n 1000 0; done"
        for count in (100_000, 1_000_000)
    }
    scripts["a sparse file of 1 TiB"] = "truncate -s 1T sparse; echo end >> sparse"
    for name, script in scripts.items():
        argv = argv_for(scratch, {}, "-c", script + "; date +%s.%N")
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as run:
            assert run.stdout is not None
            ended = float(run.stdout.read().split()[-1])
            peak_mib = os.wait4(run.pid, 0)[2].ru_maxrss / 1024
        print(f"  {name:<44} {time.time() - ended:7.2f} s   {peak_mib:6.0f} MiB")


def run(scratch: Path) -> None:
    os.environ["REMAND_CGROUP"] = "none"
    overshoot(scratch)
    idle_cost(scratch)
    sealing(scratch)
