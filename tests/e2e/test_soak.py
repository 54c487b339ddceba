"""A small soak, and the proof that its checks can fail. `scripts/soak` runs a whole one."""
import os
import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parent.parent / "soak/main.py"


def soak(*options):
    done = subprocess.run([sys.executable, SOAK, "--seed", "1", *options], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done.returncode, done.stdout.splitlines()[-1]


def test_a_small_soak_leaks_nothing():
    assert soak("--tasks", "160", "--jobs", "8") == (0, "Nothing leaked.")


def test_the_soak_finds_a_leak_of_each_kind():
    cgroup = "cgroup, " if os.environ.get("REMAND_CGROUP", "none") != "none" else ""
    assert soak("--tasks", "1", "--plant") == (1, f"Failed: process, mount, {cgroup}descriptor, space, workspace, log")
