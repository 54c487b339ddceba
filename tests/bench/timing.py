"""Times commands side by side."""

import os
import random
import statistics
import time
from dataclasses import dataclass, field
from typing import Callable


@dataclass
class Contender:
    name: str
    argv: list[str]
    # Runs before each sample, outside the time.
    prepare: Callable[[], None] = lambda: None
    samples_ms: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples_ms)

    @property
    def p99(self) -> float:
        return sorted(self.samples_ms)[int(len(self.samples_ms) * 0.99)]


def time_once(argv: list[str]) -> float:
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    started = time.perf_counter()
    pid = os.posix_spawnp(argv[0], argv, os.environ, file_actions=silence)
    _, status = os.waitpid(pid, 0)
    elapsed = time.perf_counter() - started
    if status != 0:
        raise SystemExit(f"{' '.join(argv)} failed with wait status {status}")
    return elapsed * 1000


def sample(contenders: list[Contender], rounds: int, warm_up: int = 0, shuffle: bool = False) -> None:
    """Takes turns, so that a busy moment of the machine hits all alike.

    The kernel clears up after a sandbox while the next contender runs. Shuffling spreads that over all of them.
    """
    order = random.Random(0)
    for turn in range(warm_up + rounds):
        for contender in order.sample(contenders, len(contenders)) if shuffle else contenders:
            contender.prepare()
            elapsed = time_once(contender.argv)
            if turn >= warm_up:
                contender.samples_ms.append(elapsed)


def report(title: str, contenders: list[Contender]) -> None:
    """Ratios are to the first."""
    print(f"\n{title} ({len(contenders[0].samples_ms)} rounds)")
    for contender in contenders:
        ratio = contender.median / contenders[0].median
        times = f"median {contender.median:9.2f} ms   p99 {contender.p99:9.2f} ms"
        print(f"  {contender.name:<44} {times}   {ratio:5.2f}x", flush=True)


def race(title: str, contenders: list[Contender], rounds: int, warm_up: int = 0, shuffle: bool = False) -> None:
    sample(contenders, rounds, warm_up, shuffle)
    report(title, contenders)
