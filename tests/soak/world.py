"""The soak's own machine: a state disk, workspaces and a server, in namespaces that hold nothing else."""
import ctypes
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Iterator

PATIENCE = float(os.environ.get("REMAND_TEST_PATIENCE", "300"))
LIBC = ctypes.CDLL(None, use_errno=True)
UNSHARE = "unshare --user --map-current-user --keep-caps --pid --net --mount --mount-proc --kill-child".split()


def enter_namespaces() -> None:
    """Returns in a child of their init, from where no other process of the machine can be seen or signalled."""
    if os.getuid() == 0:
        sys.exit("Run the soak as an ordinary user, as scripts/soak does.")
    if os.environ.get("REMAND_SOAK_INSIDE") is None:
        os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv], {**os.environ, "REMAND_SOAK_INSIDE": "1"})
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The soak is not alone in its namespaces.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # PR_CAP_AMBIENT_CLEAR_ALL: this process can still mount, and the programs that it starts cannot.
    if LIBC.prctl(47, 4, 0, 0, 0) != 0:
        sys.exit("Cannot clear the ambient capabilities.")
    soak = os.fork()
    while soak != 0:
        pid, status = os.wait()
        if pid == soak:
            os._exit(os.waitstatus_to_exitcode(status) & 255)


def mount_tmpfs(path: Path, size: str) -> None:
    path.mkdir(exist_ok=True)
    if LIBC.mount(b"soak", bytes(path), b"tmpfs", 0, f"size={size},mode=700".encode()) != 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {path}")


def proc(pid: int, name: str) -> str:
    """Empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def children(pid: int) -> list[int]:
    return [int(child) for child in proc(pid, f"task/{pid}/children").split()]


def descendants(pid: int) -> Iterator[int]:
    for child in children(pid):
        yield child
        yield from descendants(child)


class World:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.disk = root / "disk"
        self.state = self.disk / "state"
        mount_tmpfs(root, "256m")
        mount_tmpfs(self.disk, "192m")
        (root / "home").mkdir()
        self.workspaces = [root / f"work-{number}" for number in range(4)]
        for workspace in self.workspaces:
            (workspace / "folder").mkdir(parents=True)
            for name in ("kept", "doomed", "folder/inner"):
                (workspace / name).write_text(f"{name}\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "REAL": "soak-7c1e94b05a2d63f8"}
        self.env.update(REMAND_STATE_DIR=str(self.state), REMAND_CGROUP=os.environ.get("REMAND_CGROUP", "none"))
        egress = {"host": "api.test", "ports": [80], "connect": f"127.0.0.1:{self.serve()}"}
        secret = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}
        self.manifest = root / "network.json"
        self.manifest.write_text(json.dumps({"egress": [egress], "secrets": [secret]}))

    def serve(self) -> int:
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)

        def answer(connection: socket.socket) -> None:
            with connection:
                try:
                    connection.recv(4096)
                    connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                except OSError:
                    pass

        def accept() -> None:
            while True:
                threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return int(listener.getsockname()[1])

    def remand(self, *words: str, state: Path | None = None) -> tuple[int, Any]:
        """The status and the JSON answer of a command that nothing disturbs."""
        done = subprocess.run(
            ["remand", words[0], "--json", *words[1:]],
            env={**self.env, "REMAND_STATE_DIR": str(state or self.state)},
            cwd=self.workspaces[0],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
        )
        return done.returncode, json.loads(done.stdout or "null")

    def used_bytes(self) -> int:
        """With the files that have no name left, and that a descriptor or a mount still holds."""
        space = os.statvfs(self.disk)
        return (space.f_blocks - space.f_bfree) * space.f_frsize

    def fill_disk(self, leaving: int) -> None:
        with open(self.disk / "filler", "ab") as filler:
            space = os.statvfs(self.disk)
            wanted = space.f_bavail * space.f_frsize - leaving
            while wanted >= 4096:
                try:
                    return os.posix_fallocate(filler.fileno(), filler.tell(), wanted)
                except OSError:
                    wanted -= 65536

    def empty_disk(self) -> None:
        (self.disk / "filler").unlink(missing_ok=True)
