"""One task of the soak, and the harm that is done to it. The seed decides both, and the scheduler the rest."""
import os
import random
import resource
import select
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from world import PATIENCE, World, children, proc

VICTIMS = ["caller", "supervisor", "init", "gateway"]
CHANGES = "set -e; echo more >>kept; rm -f doomed; [ ! -d folder ] || mv folder moved; echo new >added; "
# It leaves a process behind, outside its session.
ORPHAN = "(setsid sleep 3600 >/dev/null 2>&1 &); "
REQUEST = r"exec 3<>/dev/tcp/api.test/80; printf 'GET / HTTP/1.1\r\nHost: api.test\r\n\r\n' >&3; read -r _ <&3; "
PAUSE = "echo ready; read -r _ || :"


@dataclass
class Task:
    number: int
    # "run", "live", or "visit": a command in the resident sandbox, which lives through the whole soak.
    kind: str
    has_network: bool
    # "none", "kill", "few descriptors" from the start, or "no descriptors" from some moment on.
    harm: str
    victim: str
    # As a share of the usual time. Without one, the harm comes while the workload waits.
    moment: float | None
    descriptors: int
    # Of a live sandbox's start, exec and stop.
    harmed_step: int
    landed: bool = False
    statuses: list[int] = field(default_factory=list)
    errors: str = ""

    @staticmethod
    def draw(number: int, chance: random.Random) -> "Task":
        kind = chance.choices(["run", "live", "visit"], [6, 3, 1])[0]
        harm = chance.choices(["none", "kill", "few descriptors", "no descriptors"], [3, 5, 1, 1])[0]
        victim = "caller" if kind == "visit" else chance.choice(VICTIMS if harm == "kill" else VICTIMS[:2])
        has_network = kind != "visit" and (victim == "gateway" or chance.random() < 0.1)
        moment = chance.random() if chance.random() < 0.6 else None
        step = 1 if moment is None and harm != "few descriptors" else chance.randrange(3)
        return Task(number, kind, has_network, harm, victim, moment, chance.randrange(5, 40), step)

    @property
    def key(self) -> str:
        return f"task-{self.number}-key"


class Runner:
    def __init__(self, world: World, resident_state: Path) -> None:
        self.world = world
        self.resident_state = resident_state
        # By command. It follows the load, so that the harm falls all over a command's life.
        self.usual_seconds = {"run": 0.1, "start": 0.1, "exec": 0.1, "stop": 0.1}

    def run(self, task: Task) -> None:
        script = CHANGES + (ORPHAN if task.kind != "visit" else "") + (REQUEST if task.has_network else "") + PAUSE
        command = ["--", "bash", "-c", script if task.kind != "visit" else f"echo {task.number} >visit; {PAUSE}"]
        manifest = ["-m", str(self.world.manifest)] if task.has_network else []
        if task.kind == "run":
            self.step(task, ["run", "--quiet", "--label", f"task={task.number}", *manifest, *command], True)
        elif task.kind == "visit":
            self.step(task, ["exec", "--key", "resident", *command], True)
        else:
            steps = [["start", *manifest], ["exec", *command], ["stop"]]
            for index, (verb, *rest) in enumerate(steps):
                self.step(task, [verb, "--key", task.key, *rest], index == task.harmed_step)

    def step(self, task: Task, words: list[str], is_harmed: bool) -> None:
        harm = task.harm if is_harmed else "none"
        limit = ["prlimit", f"--nofile={task.descriptors}"] if harm == "few descriptors" else []
        task.landed = task.landed or bool(limit)
        state = self.resident_state if task.kind == "visit" else self.world.state
        started = time.monotonic()
        caller = subprocess.Popen(
            [*limit, "remand", *words],
            env={**self.world.env, "REMAND_STATE_DIR": str(state)},
            cwd=self.world.workspaces[task.number % len(self.world.workspaces)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        if harm in ("kill", "no descriptors"):
            if task.moment is None:
                waiting = select.poll()
                waiting.register(caller.stdout or -1, select.POLLIN)
                waiting.poll(PATIENCE * 1000)
            else:
                time.sleep(task.moment * self.usual_seconds[words[0]])
            task.landed = self.strike(task, caller.pid)
        try:
            task.errors += caller.communicate(timeout=PATIENCE)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            task.errors += f"{words[0]} hung"
            caller.terminate()
            task.statuses.append(-signal.SIGALRM)
            return
        task.statuses.append(caller.returncode)
        if task.harm == "none":
            self.usual_seconds[words[0]] += (time.monotonic() - started - self.usual_seconds[words[0]]) / 10

    def strike(self, task: Task, caller: int) -> bool:
        """False when the victim is not there, yet or any more."""
        pid = find_victim(task, caller)
        if pid is None or proc(pid, "stat").rpartition(") ")[2][:1] in ("", "Z"):
            return False
        try:
            if task.harm == "kill":
                os.kill(pid, signal.SIGKILL)
            else:
                resource.prlimit(pid, resource.RLIMIT_NOFILE, (task.descriptors // 2,) * 2)
        except ProcessLookupError:
            return False
        return True


def find_victim(task: Task, caller: int) -> int | None:
    """The caller of a one-shot task is its supervisor too."""
    supervisor: int | None = caller
    if task.victim == "caller":
        return caller
    if task.kind == "live":
        supervisor = next((pid for pid in children(1) if task.key in proc(pid, "cmdline")), None)
    if supervisor is None or task.victim == "supervisor":
        return supervisor
    return next((pid for pid in children(supervisor) if proc(pid, "comm") == f"remand-{task.victim}\n"), None)


def judge(task: Task, met_full_disk: bool) -> str | None:
    """What is wrong with the way in which the task ended."""
    allowed = {0}
    if task.landed or met_full_disk:
        # 1 is the workload's, whose network or disk has failed it.
        allowed |= {1, 124, 125}
    if task.landed and task.harm == "kill":
        allowed |= {-signal.SIGKILL, 128 + signal.SIGKILL}
    if task.harm == "few descriptors":
        # The workload inherits the limit, and its shell then cannot start or redirect.
        allowed |= {2, 126, 127}
    is_silent = 125 in task.statuses and "remand: " not in task.errors
    return None if set(task.statuses) <= allowed and not is_silent else f"{task}"
