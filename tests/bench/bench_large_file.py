"""The memory that each command takes for one large file."""

import subprocess
from pathlib import Path

from fixtures import fill


def run(scratch: Path) -> None:
    workspace = fill(scratch / "one", 0)
    commands = [
        ["run", "-c", "head -c 2G /dev/urandom > large"],
        ["diff"],
        ["diff", "--patch"],
        ["export", "-o", "../bundle"],
        ["import", "../bundle"],
        ["apply", "--expect", "DIGEST"],
        ["undo"],
    ]
    print("\nPeak resident memory with one file of 2 GiB, of the largest process")
    for command in commands:
        if command[0] == "apply":
            command[2] = subprocess.check_output(["remand", "diff"], cwd=workspace, text=True).split()[-1]
        # GNU time, because a child of this process would start with the interpreter's pages counted.
        argv = ["time", "-f", "%M", "remand", *command]
        done = subprocess.run(argv, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        name = " ".join(command[:2] if command[0] == "diff" else command[:1])
        print(f"  remand {name:<37} {int(done.stderr.split()[-1]) / 1024:6.1f} MiB")
        assert (workspace / "large").exists() == (command[0] == "apply")
