"""Small tasks a second, beside `xargs -P` over bubblewrap; and memory and leftovers after 10,000 of them."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from fixtures import fill, resident_mib
from peers import bubblewrap
from timing import Contender, race

SCRIPT = "echo done > note"
WIDTH = str(len(os.sched_getaffinity(0)))


def batch_of(count: int, workspace: Path, scratch: Path) -> list[str]:
    tasks = scratch / f"tasks-{count}.jsonl"
    tasks.write_text("".join(json.dumps({"id": number, "command": SCRIPT}) + "\n" for number in range(count)))
    return ["remand", "batch", str(tasks), "-q", "-j", WIDTH, "-C", str(workspace), "--out", str(scratch / "out")]


def throughput(count: int, workspace: Path, scratch: Path) -> None:
    """The peer makes each task's two folders, all with one mkdir, and leaves what the task wrote in them."""
    layers = scratch / "layers"
    (layers / "{}").mkdir(parents=True)
    task = [*bubblewrap(workspace, layers / "{}")[:-1], "--chdir", str(workspace), "/bin/sh", "-c", SCRIPT]
    peer = f"""
        cd {shlex.quote(str(layers))}
        seq {count} | sed 's|.*|& &/upper &/work|' | xargs mkdir
        seq {count} | xargs -P {WIDTH} -I {{}} {shlex.join(task)}
    """

    def clear() -> None:
        subprocess.run(["chmod", "-R", "u+rwx", layers], check=True)
        shutil.rmtree(layers)
        layers.mkdir()
        shutil.rmtree(scratch / "out", ignore_errors=True)
        os.sync()

    contenders = [
        Contender("xargs -P over bubblewrap with an overlay", ["sh", "-ec", peer], clear),
        Contender("remand batch", batch_of(count, workspace, scratch), clear),
    ]
    race(f"{count:,} tasks of `{SCRIPT}`, {WIDTH} at once", contenders, rounds=5)
    print("  Tasks a second: " + ", ".join(f"{count / each.median * 1000:.0f}" for each in contenders))
    clear()


def processes_in(workspace: Path) -> list[str]:
    """Those of this user that are a batch's, or in one of its sandboxes."""
    listing = subprocess.run(["ps", "-ww", "-u", str(os.getuid()), "-o", "args="], capture_output=True, check=True)
    return [line for line in listing.stdout.decode().splitlines() if str(workspace) in line or SCRIPT in line]


def endurance(count: int, workspace: Path, scratch: Path) -> None:
    mounts = Path("/proc/self/mountinfo").read_text()
    results = scratch / "out/results.jsonl"
    sizes = []
    started = time.perf_counter()
    with subprocess.Popen(batch_of(count, workspace, scratch)) as batch:
        while batch.poll() is None:
            try:
                if results.exists() and results.stat().st_size != 0:
                    sizes.append(resident_mib(batch.pid))
            except AssertionError:
                pass  # It has just exited.
            time.sleep(0.05)
    seconds = time.perf_counter() - started
    with results.open() as lines:
        finished = sum(len(json.loads(line)["changes"]) == 1 for line in lines)
    bundles = len(list((scratch / "out/bundles").iterdir()))
    left = [
        str(path)
        for path in (scratch / "state").rglob("*")
        if not {"audit-keys", "batches", "surveys"} & {path.name, path.parent.name} and path.name != "trash"
    ]
    left += [str(path) for path in (*(scratch / "state/batches").iterdir(), *scratch.glob("out/.work"))]
    left += processes_in(workspace)
    if batch.returncode != 0 or (finished, bundles) != (count, count) or left:
        raise SystemExit(f"status {batch.returncode}, {finished} results, {bundles} bundles, left behind: {left}")
    if Path("/proc/self/mountinfo").read_text() != mounts:
        raise SystemExit("the mounts have changed")
    print(f"\n{count:,} tasks in {seconds:.1f} s, with no process, mount or sandbox left")
    print(f"  Resident: {sizes[0]:.1f} MiB at first, {sizes[len(sizes) // 2]:.1f} halfway, {max(sizes):.1f} at most")


def run(scratch: Path, raced: int = 1000, endured: int = 10_000) -> None:
    workspace = fill(scratch / "workspace", 100)
    throughput(raced, workspace, scratch)
    endurance(endured, workspace, scratch)
