"""The diff of a small change in a large repository, beside `git status`."""

import subprocess
from pathlib import Path

from fixtures import fill
from timing import Contender, race


GIT = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@remand.test", "-c", "gc.auto=0"]


def run(scratch: Path) -> None:
    workspace = fill(scratch / "large", 200_000)
    for command in ("init -q", "add -A", "commit -qm first"):
        subprocess.run([*GIT, "-c", "core.bigFileThreshold=1", *command.split()], cwd=workspace, check=True)
    edit = "for n in 0 1 2 3 4 5 6 7 8 9; do echo more >> d${n}/f$((n * 500)).txt; done"
    subprocess.run(["remand", "run", "-q", "-C", workspace, "-c", edit], check=True)
    subprocess.run(["sh", "-c", f"{edit}; sync"], cwd=workspace, check=True)
    contenders = [
        Contender("git status", ["git", "-C", str(workspace), "status"]),
        Contender("remand diff", ["remand", "diff", "-C", str(workspace)]),
        Contender("remand diff --html", ["remand", "diff", "-C", str(workspace), "--html", "-"]),
    ]
    race("10 changed files among 200,000", contenders, rounds=20, warm_up=3)
