"""How time and memory grow with ten times the files, changes, audit records or sandboxes."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from fixtures import fill


@dataclass
class Cost:
    ms: float
    peak_mib: float


def cost_of(workspace: Path, *words: str, rounds: int = 5) -> Cost:
    """GNU time gives the largest process's peak. A child of this one would start with the interpreter's pages."""
    costs = []
    for _ in range(rounds):
        os.sync()
        started = time.perf_counter()
        argv = ["time", "-f", "%M", "remand", *words]
        done = subprocess.run(argv, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        costs.append(Cost((time.perf_counter() - started) * 1000, int(done.stderr.split()[-1]) / 1024))
    return Cost(statistics.median(cost.ms for cost in costs), max(cost.peak_mib for cost in costs))


def files(folder: Path, count: int) -> dict[str, Cost]:
    workspace = fill(folder / "workspace", count)
    return {"run": cost_of(workspace, "run", "-c", "echo x >> d0/f0.txt"), "diff": cost_of(workspace, "diff")}


def changes(folder: Path, count: int) -> dict[str, Cost]:
    source, workspace = str(fill(folder / "source", count)), fill(folder / "workspace", 0)
    return {
        "run": cost_of(workspace, "run", "--mount", source, "--", "cp", "-a", source, "new", rounds=1),
        "diff --patch": cost_of(workspace, "diff", "--patch", rounds=3),
        "export": cost_of(workspace, "export", "-o", "../bundle", rounds=1),
        "apply": cost_of(workspace, "apply", rounds=1),
        "undo": cost_of(workspace, "undo", rounds=1),
    }


def records(folder: Path, count: int) -> dict[str, Cost]:
    workspace = fill(folder / "workspace", 0)
    return {
        "run": cost_of(workspace, "run", "-c", f"seq {count} | xargs -n 1 /bin/true", rounds=1),
        "audit": cost_of(workspace, "audit"),
        "audit verify": cost_of(workspace, "audit", "verify"),
    }


def sandboxes(folder: Path, count: int) -> dict[str, Cost]:
    workspace = fill(folder / "workspace", 0)
    for _ in range(count):
        subprocess.run(["remand", "run", "-q", "--", "touch", "new"], cwd=workspace, check=True)
    costs = {"run": cost_of(workspace, "run", "--", "touch", "new"), "diff": cost_of(workspace, "diff")}
    return costs | {"ls": cost_of(workspace, "ls"), "gc": cost_of(workspace, "gc")}


def compare(what: str, measure: Callable[[Path, int], dict[str, Cost]], count: int, scratch: Path) -> None:
    sizes = []
    for amount in (count, 10 * count):
        folder = scratch / f"{measure.__name__}-{amount}"
        os.environ["REMAND_STATE_DIR"] = str(folder / "state")
        sizes.append(measure(folder, amount))
    print(f"\nFrom {count:,} {what} to {10 * count:,}")
    for name, small in sizes[0].items():
        large = sizes[1][name]
        print(
            f"  remand {name:<14} {small.ms:8.1f} to {large.ms:8.1f} ms {large.ms / small.ms:5.1f}x"
            f"   {small.peak_mib:5.1f} to {large.peak_mib:5.1f} MiB {large.peak_mib / small.peak_mib:5.1f}x",
            flush=True,
        )


def run(scratch: Path) -> None:
    compare("files in the workspace", files, 10_000, scratch)
    compare("changes", changes, 5_000, scratch)
    compare("audit records", records, 2_000, scratch)
    compare("sandboxes", sandboxes, 200, scratch)
