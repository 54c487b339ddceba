"""What must hold once the tasks have ended. Each finding starts with the name of its check."""
import os
import socket
import stat
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from world import World, children, descendants, mount_tmpfs, proc

CHECKS = ["process", "mount", "cgroup", "descriptor", "space", "workspace", "log", "outcome"]


def fingerprint(tree: Path) -> dict[Path, tuple[int, int, bytes]]:
    found = {}
    for path in [tree, *tree.rglob("*")]:
        status = path.lstat()
        found[path] = (status.st_mode, status.st_ctime_ns, path.read_bytes() if stat.S_ISREG(status.st_mode) else b"")
    return found


def named_bytes(tree: Path) -> int:
    return sum(path.lstat().st_blocks * 512 for path in tree.rglob("*"))


class Inspector:
    def __init__(self, world: World, grace: float) -> None:
        self.world, self.grace = world, grace
        self.logs: Counter[str] = Counter()
        # Its disk never fills, and nothing is done to it but through its callers.
        self.resident_state = world.root / "resident"
        self.resident = self.ask_resident("start")["supervisor"]
        # The watchdog opens its /proc at its first look.
        self.ask_resident("exec", "--", "sleep", "0.5")
        self.ask_resident("checkpoint")
        self.mounts = proc(os.getpid(), "mountinfo")
        self.workspaces = [fingerprint(workspace) for workspace in world.workspaces]
        self.resident_cgroups = self.cgroups()
        self.resident_holdings = self.settled(self.holdings)

    def ask_resident(self, verb: str, *words: str) -> Any:
        status, answer = self.world.remand(verb, "--key", "resident", *words, state=self.resident_state)
        if status != 0:
            raise RuntimeError(f"the resident sandbox does not {verb}: {answer}")
        return answer

    def holdings(self) -> tuple[int, int]:
        """The resident's processes, and its supervisor's descriptors."""
        return len(list(descendants(self.resident))), len(os.listdir(f"/proc/{self.resident}/fd"))

    @staticmethod
    def settled(measure: Callable[[], tuple[int, int]]) -> tuple[int, int]:
        seen = [measure()]
        while len(seen) < 5 or len(set(seen[-5:])) > 1:
            time.sleep(0.1)
            seen.append(measure())
        return seen[-1]

    def cgroups(self) -> set[Path]:
        subtree = Path(self.world.env["REMAND_CGROUP"])
        return set(subtree.glob("remand-*")) if subtree.is_absolute() else set()

    def lasting(self, look: Callable[[], list[str]]) -> list[str]:
        """The kernel takes a moment to clear up after a kill."""
        deadline = time.monotonic() + self.grace
        while (found := look()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return found

    def processes(self) -> list[str]:
        strays = {*children(1), *children(os.getpid())} - {os.getpid(), self.resident}
        return [f"process: {pid} was left: {proc(pid, 'cmdline')[:100]!r}" for pid in strays]

    def descriptors(self) -> list[str]:
        # An idle sandbox ends its tracker, which the first count included.
        self.ask_resident("checkpoint")
        now, before = self.settled(self.holdings), self.resident_holdings
        return [] if now == before else [f"descriptor: the resident's processes and descriptors were {before}: {now}"]

    def space(self) -> list[str]:
        nameless = self.world.used_bytes() - named_bytes(self.world.disk)
        return [f"space: something still holds {nameless} bytes of deleted files"] if nameless > 0 else []

    def inspect(self, finished: set[str], may_run: set[str]) -> list[str]:
        """`finished` has the tasks that nothing disturbed, and `may_run` the keys whose stop did not succeed."""
        for key in may_run:
            self.world.remand("stop", "--key", key)
        found = self.lasting(self.processes) + self.lasting(self.descriptors)
        if proc(os.getpid(), "mountinfo") != self.mounts:
            found.append("mount: the table has changed")
        with ThreadPoolExecutor(4) as pool:
            sandboxes = self.world.remand("ls", "--all")[1]
            for findings in pool.map(lambda sandbox: self.check_sandbox(sandbox, finished), sandboxes):
                found += findings
        names = {sandbox["key"] or sandbox["labels"].get("task") for sandbox in sandboxes}
        found += [f"log: {name} has left none" for name in finished - names]
        found += self.check_trash() + self.check_leftovers() + self.lasting(self.space)
        # The cgroup of a supervisor that was killed is empty, and has gone with that last start.
        found += [f"cgroup: {path} was left" for path in self.cgroups() - self.resident_cgroups]
        for workspace, before in zip(self.world.workspaces, self.workspaces):
            if fingerprint(workspace) != before:
                found.append(f"workspace: {workspace} has changed")
        return found

    def check_sandbox(self, sandbox: Any, finished: set[str]) -> list[str]:
        """Verifies its log as the harm left it, and again once the changes are sealed. Then it discards the sandbox."""
        name = sandbox["key"] or sandbox["labels"].get("task")
        is_interrupted = sandbox["status"] == "interrupted"
        report = self.world.remand("audit", "verify", sandbox["id"])[1]
        log = self.world.state / "sandboxes" / sandbox["id"] / "audit.jsonl"
        never_began = is_interrupted and (not log.exists() or log.stat().st_size == 0)
        self.logs["interrupted before its first record" if never_began else report.get("state", "unreadable")] += 1
        found = []
        if not (never_began or report.get("valid") and (report["complete"] or is_interrupted)):
            found.append(f"log: {name} is {sandbox['status']}, and {report}")
        if name in finished and (is_interrupted or sandbox["changes"] < 4):
            found.append(f"outcome: {name} was left alone, and is {sandbox}")
        if is_interrupted:
            status, answer = self.world.remand("diff", sandbox["id"])
            report = self.world.remand("audit", "verify", sandbox["id"])[1]
            if status != 0 or not (report.get("valid") and report["complete"]):
                found.append(f"log: {name} does not recover: {answer if status else report}")
        status, answer = self.world.remand("discard", sandbox["id"])
        return found + ([f"space: {name} cannot be discarded: {answer}"] if status != 0 else [])

    def check_trash(self) -> list[str]:
        """A task's layers go just after it, with any whose removal was killed. Nothing asks for that."""
        self.world.remand("discard", self.world.remand("run", "--", "true")[1]["id"])
        return self.lasting(lambda: [f"space: {path} was left" for path in self.world.state.glob("trash/*")])

    def check_leftovers(self) -> list[str]:
        """A folder without a record is no sandbox. `gc` takes it once it is a minute old."""
        for folder in self.world.state.glob("sandboxes/*"):
            os.utime(folder, (0, 0))
        self.world.remand("gc")
        return [f"space: {folder} was left" for folder in self.world.state.glob("sandboxes/*")]

    def close(self) -> list[str]:
        self.ask_resident("stop")
        valid = self.world.remand("audit", "verify", "resident", state=self.resident_state)[0] == 0
        self.resident = 0
        found = self.lasting(self.processes) + [f"cgroup: {path} was left" for path in self.cgroups()]
        return found + ([] if valid else ["log: the resident's does not verify"])

    def plant(self) -> list[object]:
        """Does what each check looks for, to show that it would be found. Returns what must stay open."""
        world = self.world
        world.remand("start", "--key", "planted", state=world.root / "planted")
        mount_tmpfs(world.root / "planted-mount", "4k")
        visitor = socket.socket(socket.AF_UNIX)
        visitor.connect(str(next(self.resident_state.glob("sandboxes/*/control"))))
        held = open(world.disk / "held", "wb", buffering=0)
        held.write(b"held")
        os.unlink(world.disk / "held")
        os.chmod(world.workspaces[1] / "kept", 0o600)
        log = Path(world.remand("run", "--", "true")[1]["audit"]["path"])
        log.write_text(log.read_text().replace('"true"', '"else"'))
        return [visitor, held]
