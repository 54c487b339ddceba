"""The isolation gvisor beside a bare `runsc do`, and beside the default tier."""

import os
import subprocess
from pathlib import Path

import peers
from fixtures import fill
from timing import Contender, race

TIERS = ("namespaces", "gvisor")


def live(tier: str, *command: str) -> Contender:
    return Contender(f"remand exec, {tier}", ["remand", "exec", "--key", tier, "--", *command])


def run(scratch: Path) -> None:
    workspace = fill(scratch / "workspace", 2000)
    os.chdir(workspace)
    print(subprocess.run(["runsc", "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0])
    tasks = [Contender(f"remand run, {tier}", ["remand", "run", "--isolation", tier, "--", "true"]) for tier in TIERS]
    race("Start to exit of `true`", [peers.runsc(), *reversed(tasks)], rounds=50, warm_up=2, shuffle=True)

    for tier in TIERS:
        subprocess.run(["remand", "start", "--quiet", "--key", tier, "--isolation", tier], check=True)
    try:
        race("`true` in a live sandbox", [live(tier, "true") for tier in TIERS], rounds=50, warm_up=2)
        race("Reading 2,000 files", [live(tier, "sh", "-c", "tar c . | wc") for tier in TIERS], rounds=5, warm_up=1)
        compute = ["/usr/bin/python3", "-c", "sum(range(30_000_000))"]
        race("A sum in Python", [live(tier, *compute) for tier in TIERS], rounds=5, warm_up=1)
    finally:
        for tier in TIERS:
            subprocess.run(["remand", "discard", "--key", tier], check=True, capture_output=True)
