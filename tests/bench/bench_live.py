"""A command, a checkpoint and an idle sandbox, each beside what it would cost without remand."""

import os
import re
import time
from pathlib import Path
from unittest import mock

from fixtures import fill, live, remand
from timing import Contender, race, report, sample


def proportional_kib(pid: int) -> int:
    """Of a process and all below it. Init and its children are closed, so their own pages count as if unshared."""
    try:
        found = re.search(r"^Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except ProcessLookupError:
        # An idle sandbox's tracker has ended, and waits to be reaped.
        return 0
    except PermissionError:
        found = re.search(r"^RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    assert found is not None
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(found[1]) + sum(proportional_kib(int(child)) for child in children)


def race_true(title: str, pause_s: float, rounds: int) -> None:
    contenders = [
        Contender("true", ["true"], lambda: time.sleep(pause_s)),
        Contender("remand exec K -- true", ["remand", "exec", "k", "--", "true"], lambda: time.sleep(pause_s)),
    ]
    race(title, contenders, rounds, warm_up=3)


def race_shell(workspace: Path) -> None:
    contenders = [
        Contender("remand exec K -- true", ["remand", "exec", "k", "--", "true"]),
        Contender("remand-sh true, with REMAND_APPLY=1", ["remand-sh", "true"]),
    ]
    os.chdir(workspace)
    with mock.patch.dict(os.environ, REMAND_KEY="k", REMAND_APPLY="1"):
        race("The shell's stand-in", contenders, rounds=300, warm_up=3)


def run(scratch: Path) -> None:
    empty = fill(scratch / "empty", 0)
    large = fill(scratch / "large", 200_000)
    os.sync()
    with live(empty, "k"):
        race_true("A command, 20 ms after the last", 0.02, 200)
        race_true("A command, back to back", 0, 500)
        race_shell(empty)
        remand("exec", "k", "-c", "for d in $(seq 100); do mkdir $d; (cd $d; seq 500 | split -l 1); done")
        race_true("After a 50,000-file install, a second after the last", 1, 20)
        race_true("After a 50,000-file install, back to back", 0, 20)

    with live(large, "k"):
        step = "remand exec k -c 'date +%N >> d7/f3500.txt' && remand checkpoint k"
        checkpoint = Contender("the command and a named checkpoint", ["sh", "-c", step], os.sync)
        copy = Contender("cp -a", ["sh", "-c", 'cp -a "$0" "$(mktemp -d "$0"XXX)"', str(large)], os.sync)
        # They do not take turns: a named checkpoint waits for the disk, which is busy for long after such a copy.
        sample([checkpoint], rounds=30, warm_up=1)
        sample([copy], rounds=1)
        report("A small change in 200,000 files", [copy, checkpoint])

    count = 500
    with live(empty, *map(str, range(count))) as supervisors:
        for key in range(count):
            remand("exec", str(key), "--", "true")
        print()
        # A sandbox keeps its tracker for some seconds after a command.
        for pause_s in (0, 20):
            time.sleep(pause_s)
            each_mib = sum(map(proportional_kib, supervisors)) / count / 1024
            print(f"{count} sandboxes, idle for {pause_s} s: at most {each_mib:.2f} MiB each (proportional set size)")
