"""The trees and processes that the benchmarks measure."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator


def fill(tree: Path, files: int) -> Path:
    """A tree of small, distinct files, 500 to a folder."""
    tree.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        folder = tree / f"d{number // 500}"
        if number % 500 == 0:
            folder.mkdir()
        (folder / f"f{number}.txt").write_text(f"line {number}\n" * 20)
    return tree


@contextmanager
def idle_sandbox(workspace: Path) -> Iterator[list[int]]:
    """Yields the process ids of remand's own processes while a command waits for input."""
    argv = ["remand", "run", "-q", "-C", str(workspace), "-c", "echo ready; read line"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        assert supervisor.stdout is not None
        supervisor.stdout.readline()
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children").read_text().split()
        yield [supervisor.pid, *map(int, children)]
