"""Start to exit of `true` beside the peers, also behind dirty pages; and what an idle sandbox holds."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import peers
from fixtures import commit_all, developers_home, fill, idle_sandbox, rerun_without_network, resident_mib
from timing import Contender, race, report, sample


def task(name: str, workspace: Path, *options: str) -> Contender:
    return Contender(name, ["remand", "run", "-C", str(workspace), *options, "--", "true"])


def with_network(scratch: Path) -> list[str]:
    os.environ["BENCH_TOKEN"] = "a-token-that-nothing-uses"
    secret = {"name": "TOKEN", "from": {"env": "BENCH_TOKEN"}, "hosts": ["api.example"]}
    (scratch / "network.json").write_text(json.dumps({"egress": ["api.example"], "secrets": [secret]}))
    return ["-m", str(scratch / "network.json")]


def dirty_mb() -> int:
    found = re.search(r"^Dirty:\s+(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    assert found is not None
    return int(found[1]) * 1024 // 10**6


def behind_dirty_pages(workspace: Path, scratch: Path) -> None:
    quiet, dirty = task("remand run", workspace), task("the same behind 400 MB", workspace)
    unwritten = []
    for _ in range(5):
        os.sync()
        sample([quiet], rounds=50, warm_up=3)
        (scratch / "unrelated").write_bytes(os.urandom(10**6) * 400)
        sample([dirty], rounds=50)
        unwritten.append(dirty_mb())
        (scratch / "unrelated").unlink()
    report(f"Unrelated dirty pages, of which at least {min(unwritten)} MB were left after the runs", [quiet, dirty])


def as_a_developer(scratch: Path) -> None:
    repository = commit_all(fill(scratch / "repository", 1000, per_folder=20))
    variables = developers_home(scratch / "developer")
    contenders = [
        Contender("bubblewrap with an overlay", peers.bubblewrap(repository, scratch)),
        task("remand run", repository),
    ]
    with mock.patch.dict(os.environ, variables):
        os.sync()
        race("In a repository of 1,000 files, with toolchains and caches", contenders, 500, warm_up=20, shuffle=True)


def without_a_guess(workspace: Path, bubblewrap: list[str]) -> None:
    first = task("remand run, the first in its workspace", workspace)
    first.prepare = lambda: shutil.rmtree(Path(os.environ["REMAND_STATE_DIR"], "surveys"), ignore_errors=True)
    race("With no remembered plan", [Contender("bubblewrap with an overlay", bubblewrap), first], 200, shuffle=True)


def measure(scratch: Path) -> None:
    empty = fill(scratch / "empty", 0)
    large = fill(scratch / "large", 200_000)
    os.sync()
    os.chdir(empty)
    bubblewrap = peers.bubblewrap(empty, scratch)
    near = [
        Contender("bubblewrap with an overlay", bubblewrap),
        task("remand run", empty),
        task("remand run, 200,000 files", large),
        task("remand run, egress and a secret unused", empty, *with_network(scratch)),
        peers.floor(empty, scratch / "floor", "true"),
        Contender("no sandbox", ["true"]),
    ]
    race("Start to exit of `true`", near, rounds=500, warm_up=20, shuffle=True)
    as_a_developer(scratch)
    without_a_guess(empty, bubblewrap)
    far = [Contender("bubblewrap with an overlay", bubblewrap), task("remand run", empty)]
    far += [*peers.container_runtimes(empty, scratch / "bundle"), peers.runsc(), *peers.agent_sandboxes()]
    race("Beside the heavier peers", far, rounds=100, warm_up=2, shuffle=True)
    behind_dirty_pages(empty, scratch)
    with idle_sandbox(large) as processes:
        sizes = [resident_mib(pid) for pid in processes]
    print(f"\nResident while a command runs: supervisor {sizes[0]:.1f} MiB, init {sum(sizes[1:]):.1f} MiB")


def run(scratch: Path) -> None:
    """Some of the peers open ports, and might call home."""
    rerun_without_network(__file__, scratch)


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
