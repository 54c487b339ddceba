"""Sealing and applying many new files, beside `cp -a` and `sync`."""

import os
import subprocess
import time
from pathlib import Path

from fixtures import fill
from timing import Contender, time_once


def seal_ms(workspace: Path, source: Path) -> float:
    """From the command's last act to the end of `run`, which has then removed the layer too."""
    script = f"cp -a {source} new; echo copied"
    argv = ["remand", "run", "-q", "-C", str(workspace), "--mount", str(source), "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as task:
        assert task.stdout is not None and task.stdout.readline() == b"copied\n"
        started = time.perf_counter()
        assert task.wait() == 0
        return (time.perf_counter() - started) * 1000


def run(scratch: Path) -> None:
    source = fill(scratch / "source", 50_000)
    copy, seal, apply, both = (Contender(name, []) for name in ("cp -a, then sync", "seal", "apply", "seal and apply"))
    for turn in range(3):
        os.sync()
        copy.samples_ms.append(time_once(["sh", "-c", f"cp -a {source} {scratch}/copy{turn}; sync"]))
        workspace = fill(scratch / f"empty{turn}", 0)
        seal.samples_ms.append(seal_ms(workspace, source))
        apply.samples_ms.append(time_once(["remand", "apply", "-C", str(workspace)]))
        both.samples_ms.append(seal.samples_ms[-1] + apply.samples_ms[-1])
    subprocess.run(["diff", "-r", source, workspace / "new"], check=True)
    print("\n50,000 new files (3 rounds)")
    for each in (copy, seal, apply, both):
        print(f"  {each.name:<44} median {each.median:9.2f} ms   {each.median / copy.median:5.2f}x", flush=True)
