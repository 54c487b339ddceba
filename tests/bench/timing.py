"""Times commands side by side."""

import os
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


def race(title: str, contenders: list[Contender], rounds: int, warm_up: int = 0) -> None:
    """Takes turns, so that a busy moment of the machine hits all alike. Ratios are to the first."""
    for turn in range(warm_up + rounds):
        for contender in contenders:
            contender.prepare()
            elapsed = time_once(contender.argv)
            if turn >= warm_up:
                contender.samples_ms.append(elapsed)
    print(f"\n{title} ({rounds} rounds)")
    for contender in contenders:
        ratio = contender.median / contenders[0].median
        print(f"  {contender.name:<44} median {contender.median:9.2f} ms   p99 {contender.p99:9.2f} ms   {ratio:5.2f}x")
