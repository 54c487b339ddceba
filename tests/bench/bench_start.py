"""Start to exit of `true`, beside bubblewrap, and what an idle sandbox holds."""

import os
import re
from pathlib import Path

from fixtures import fill, idle_sandbox
from timing import Contender, race


def bubblewrap(workspace: Path, scratch: Path) -> list[str]:
    """The least that gives a command the same kind of view: no seccomp, no log and no sealing."""
    for name in ("upper", "work"):
        (scratch / name).mkdir(exist_ok=True)
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
    for link in ("/bin", "/lib", "/lib64"):
        if os.path.islink(link):
            argv += ["--symlink", os.readlink(link), link]
        elif os.path.exists(link):
            argv += ["--ro-bind", link, link]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--overlay-src", str(workspace)]
    return argv + ["--overlay", str(scratch / "upper"), str(scratch / "work"), str(workspace), "true"]


def resident_mib(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def run(scratch: Path) -> None:
    empty = fill(scratch / "empty", 0)
    large = fill(scratch / "large", 200_000)
    os.sync()
    contenders = [
        Contender("bubblewrap with an overlay", bubblewrap(empty, scratch)),
        Contender("remand run, empty workspace", ["remand", "run", "-C", str(empty), "--", "true"]),
        Contender("remand run, 200,000 files", ["remand", "run", "-C", str(large), "--", "true"]),
        Contender("no sandbox", ["true"]),
    ]
    race("Start to exit of `true`", contenders, rounds=500, warm_up=20)
    with idle_sandbox(large) as processes:
        sizes = [resident_mib(pid) for pid in processes]
    print(f"\nResident while a command runs: supervisor {sizes[0]:.1f} MiB, init {sum(sizes[1:]):.1f} MiB")
