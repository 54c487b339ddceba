"""Runs many tasks at once, harms most of them, and checks that nothing has leaked. scripts/soak is the way in."""
import argparse
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks import CHECKS, Inspector
from tasks import VICTIMS, Runner, Task, judge
from world import World, enter_namespaces


class Round:
    """Tasks that are checked together. The disk is full for as long as one stretch of them runs."""

    def __init__(self, world: World, runner: Runner, numbers: range, chance: random.Random) -> None:
        self.world, self.runner = world, runner
        self.tasks = [Task.draw(number, chance) for number in numbers]
        start = chance.randrange(len(numbers) // 2, len(numbers) * 3 // 4 + 1)
        self.room = {
            number: chance.choice([0, 4, 16, 64, 512]) * 1024
            for number in numbers[start:][: max(1, len(numbers) // 16)]
        }
        self.met_full_disk: set[int] = set()
        self.under_way: set[int] = set()
        self.lock = threading.Lock()

    def attend(self, task: Task) -> None:
        with self.lock:
            self.under_way.add(task.number)
            if task.number in self.room:
                self.world.fill_disk(self.room[task.number])
            elif not self.room.keys() & self.under_way:
                self.world.empty_disk()
            if self.room.keys() & self.under_way:
                self.met_full_disk |= self.under_way
        self.runner.run(task)
        with self.lock:
            self.under_way.remove(task.number)

    def run(self, jobs: int) -> None:
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(self.attend, self.tasks))
        self.world.empty_disk()

    def check(self, inspector: Inspector, counts: Counter[str]) -> list[str]:
        found, finished, may_run = [], set(), set()
        for task in self.tasks:
            is_short = task.number in self.met_full_disk and task.kind != "visit"
            if wrong := judge(task, is_short):
                found.append(f"outcome: {wrong}")
            if not task.landed and not is_short and task.kind != "visit":
                finished.add(task.key if task.kind == "live" else str(task.number))
            if task.kind == "live" and task.statuses[-1] != 0:
                may_run.add(task.key)
            counts[task.kind] += 1
            counts[f"killed {task.victim}" if task.harm == "kill" else task.harm] += task.landed
            counts["undisturbed"] += not task.landed and not is_short
            counts["failed for lack of space"] += "No space left" in task.errors or 124 in task.statuses
            counts["failed for lack of descriptors"] += "Too many open files" in task.errors
        return found + inspector.inspect(finished, may_run)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=64, help="tasks at a time")
    parser.add_argument("--round", type=int, default=1000, help="tasks between two inspections")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--plant", action="store_true", help="plant a leak of each kind, which must fail the soak")
    options = parser.parse_args()
    if min(options.tasks, options.jobs, options.round) < 1:
        parser.error("--tasks, --jobs and --round must be positive")
    return options


def soak(options: argparse.Namespace) -> bool:
    print(f"Seed {options.seed}: {options.tasks} tasks, {options.jobs} at a time", flush=True)
    chance, started = random.Random(options.seed), time.monotonic()
    # It covers this with a tmpfs of its own, so nothing is left however the soak ends.
    world = World(Path("/tmp"))
    inspector = Inspector(world, grace=1 if options.plant else 30)
    runner = Runner(world, inspector.resident_state)
    counts: Counter[str] = Counter()
    found: list[str] = []
    for first in range(0, options.tasks, options.round):
        numbers = range(first, min(first + options.round, options.tasks))
        current = Round(world, runner, numbers, chance)
        current.run(options.jobs)
        planted = inspector.plant() if options.plant else []
        news = current.check(inspector, counts)
        print(*news, f"{numbers.stop} tasks, {time.monotonic() - started:.0f} s", sep="\n", flush=True)
        found += news
        del planted
    found += (news := inspector.close())
    # A soak in which some harm never landed has shown nothing about it.
    harms = [*(f"killed {victim}" for victim in VICTIMS), "failed for lack of space", "failed for lack of descriptors"]
    missed = [harm for harm in [*harms, "undisturbed"] if counts[harm] == 0]
    print(*news, *(f"{count:7} {name}" for name, count in sorted(counts.items()) if name != "none"), sep="\n")
    print(*(f"{count:7} logs: {name}" for name, count in sorted(inspector.logs.items())), sep="\n")
    failed = [check for check in CHECKS if any(finding.startswith(check) for finding in found)]
    if missed:
        print(f"Too few tasks for these: {', '.join(missed)}")
    print(f"Failed: {', '.join(failed)}" if failed else "Nothing leaked.", flush=True)
    return not failed and not missed


if __name__ == "__main__":
    given = read_options()
    enter_namespaces()
    sys.exit(0 if soak(given) else 1)
