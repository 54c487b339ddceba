"""The trees and processes that the benchmarks measure."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator


def fill(tree: Path, files: int, per_folder: int = 500) -> Path:
    """A tree of small, distinct files."""
    tree.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        folder = tree / f"d{number // per_folder}"
        if number % per_folder == 0:
            folder.mkdir()
        (folder / f"f{number}.txt").write_text(f"line {number}\n" * 20)
    return tree


def commit_all(tree: Path) -> Path:
    # The pause keeps the index from being racily clean, which would have git read every file each time.
    script = "git init -q; sleep 1; git add -A; git -c user.name=B -c user.email=b@b.test commit -qm all"
    subprocess.run(["sh", "-ec", script], cwd=tree, check=True)
    return tree


def developers_home(home: Path) -> dict[str, str]:
    """Lays out four toolchains and eight caches as their installers do. Returns the variables that select them."""
    node = ".nvm/versions/node/v22.0.0"
    programs = {
        f"{node}/bin": "node",
        f"{node}/lib/node_modules/npm/bin": "npm-cli.js npx-cli.js",
        ".pyenv/shims": "python python3 pip",
        ".pyenv/versions/3.12.0/bin": "python3",
        ".cargo/bin": "rustup",
        ".rustup/toolchains/stable/bin": "cargo rustc",
        "go/bin": "gopls",
        ".local/bin": "uv uvx",
    }
    for folder, names in programs.items():
        (home / folder).mkdir(parents=True)
        for name in names.split():
            shutil.copy("/bin/true", home / folder / name)
    for name in ("npm", "npx"):
        (home / node / "bin" / name).symlink_to(f"../lib/node_modules/npm/bin/{name}-cli.js")
    for name in ("cargo", "rustc"):
        (home / ".cargo/bin" / name).symlink_to("rustup")
    caches = ".cache/pip .cache/uv .cache/go-build .cache/node-gyp .npm .cargo/registry go/pkg/mod .m2/repository"
    for cache in caches.split():
        fill(home / cache, 100, per_folder=20)
    (home / ".npm/_logs").mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@remand.test\n")
    folders = [str(home / each) for each in (f"{node}/bin", ".pyenv/shims", ".cargo/bin", "go/bin", ".local/bin")]
    return {"HOME": str(home), "PATH": ":".join([*folders, os.environ["PATH"]])}


@contextmanager
def idle_sandbox(workspace: Path) -> Iterator[list[int]]:
    """Yields the process ids of remand's own processes while a command waits for input."""
    argv = ["remand", "run", "-q", "-C", str(workspace), "-c", "echo ready; read line"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        assert supervisor.stdout is not None
        supervisor.stdout.readline()
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children").read_text().split()
        yield [supervisor.pid, *map(int, children)]


def remand(*words: str) -> str:
    return subprocess.run(["remand", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def live(workspace: Path, *keys: str) -> Iterator[list[int]]:
    """Yields the supervisors' process ids."""
    try:
        yield [json.loads(remand("start", "--json", "-C", str(workspace), "--key", key))["supervisor"] for key in keys]
    finally:
        for sandbox in json.loads(remand("ls", "--all", "--json")):
            remand("discard", "--json", "--id", sandbox["id"])


def resident_mib(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def rerun_without_network(script: str, scratch: Path) -> None:
    """Runs a script in a network namespace that has only a loopback, and there without capabilities.

    crun refuses a host that has both versions of cgroups, so the second is covered in the script's own view.
    """
    prepare = """
        ulimit -n "$(ulimit -Hn)"
        ip link set lo up
        [ ! -d /sys/fs/cgroup/unified ] || mount -t tmpfs none /sys/fs/cgroup/unified
        exec setpriv --inh-caps=-all --ambient-caps=-all "$@"
    """
    isolate = ["unshare", "--map-current-user", "--keep-caps", "--net", "--mount", "sh", "-ec", prepare, "sh"]
    sys.stdout.flush()
    subprocess.run([*isolate, sys.executable, script, str(scratch)], check=True)
