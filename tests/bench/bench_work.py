"""Ordinary work, inside and outside: a C++ build, a Python test run, `git status` and unpacking an archive."""

import os
import subprocess
import time
from pathlib import Path
from typing import Callable

import peers
from fixtures import commit_all, fill, live
from timing import Contender, race

UNIT = """#include <map>
#include <string>
#include <vector>
int count_NUMBER(const std::vector<std::string>& words) {
  std::map<std::string, int> counts;
  for (const auto& word : words) counts[word + "NUMBER"]++;
  return static_cast<int>(counts.size());
}
"""
TESTS = """import json
import pytest

@pytest.mark.parametrize("size", range(50))
def test_round_trip(size):
    data = {str(key): list(range(key)) for key in range(size)}
    assert json.loads(json.dumps(data)) == data
"""


def shell(script: str, folder: Path) -> None:
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def race_script(title: str, workspace: Path, script: str, clean: Callable[[], None], rounds: int, *more: str) -> None:
    """Each starts from the same clean and synced tree. The task's time includes its start and its sealing."""
    layers = workspace.with_suffix(".layers")

    def prepare() -> None:
        clean()
        # Moved aside and not deleted: the disk would still be at work on that.
        shell('mv upper work "$(mktemp -d used-XXXXXX)"; mkdir upper work', layers)
        while any(Path(os.environ["REMAND_STATE_DIR"]).glob("trash/*")):
            time.sleep(0.05)
        os.sync()

    contenders = [
        Contender("no sandbox", ["env", "-C", str(workspace), "sh", "-c", script], prepare),
        Contender("a bare overlay", peers.floor(workspace, layers, "sh", "-c", script).argv, prepare),
        Contender("remand run", ["remand", "run", "-C", str(workspace), *more, "-c", script], prepare),
    ]
    race(title, contenders, rounds, warm_up=1)


def build(project: Path) -> None:
    for number in range(24):
        (project / f"unit{number}.cpp").write_text(UNIT.replace("NUMBER", str(number)))
    (project / "main.cpp").write_text("int main() {}\n")
    (project / "Makefile").write_text("program: $(patsubst %.cpp,%.o,$(wildcard *.cpp))\n\t$(CXX) -o $@ $^\n")
    script = f"make -j{len(os.sched_getaffinity(0))} CXXFLAGS=-O2"
    race_script("A C++ build of 25 files", project, script, lambda: shell("rm -f program *.o", project), rounds=7)


def python_tests(project: Path) -> None:
    for number in range(40):
        (project / f"test_{number}.py").write_text(TESTS)
    script = "env -u PYTHONDONTWRITEBYTECODE /usr/bin/python3 -m pytest -q"
    clean = "rm -rf __pycache__ .pytest_cache"
    race_script("2,000 Python tests", project, script, lambda: shell(clean, project), rounds=11)


def git_status(repository: Path) -> None:
    commit_all(repository)
    os.sync()
    holder = peers.floor(repository, repository.with_suffix(".layers"), "sh", "-c", "echo; read line").argv
    with live(repository, "k"), subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as overlay:
        assert overlay.stdout is not None
        overlay.stdout.readline()
        enter = ["nsenter", "--target", str(overlay.pid), "--user", "--mount", "--preserve-credentials"]
        contenders = [
            Contender("no sandbox", ["git", "-C", str(repository), "status"]),
            Contender("a bare overlay that stays mounted", [*enter, "git", "-C", str(repository), "status"]),
            Contender("remand exec", ["remand", "exec", "k", "--", "git", "status"]),
        ]
        race("`git status` on 25,000 files", contenders, rounds=100, warm_up=5)


def unpack(source: Path, workspace: Path) -> None:
    archive = source.with_suffix(".tar.gz")
    shell(f"tar -czf {archive} --exclude .git .", source)
    clean = 'if [ -e d0 ]; then mv d* "$(mktemp -d ../unpacked-XXXXXX)"; fi'
    script = f"tar -xzf {archive}"
    race_script(
        "Unpacking 25,000 files", workspace, script, lambda: shell(clean, workspace), 7, "--mount", str(archive)
    )


def run(scratch: Path) -> None:
    build(fill(scratch / "cpp", 0))
    python_tests(fill(scratch / "python", 0))
    files = fill(scratch / "files", 25_000)
    git_status(files)
    unpack(files, fill(scratch / "empty", 0))
