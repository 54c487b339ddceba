"""Runs the named benchmarks, or all of them. scripts/bench is the way in."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Each bench_NAME.py has a function run(scratch).
BENCHMARKS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main(names: list[str]) -> None:
    unknown = set(names) - set(BENCHMARKS)
    if unknown:
        raise SystemExit(f"no benchmark is called {unknown.pop()}; there are: {', '.join(BENCHMARKS)}")
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, uid {os.getuid()}")
    stage = os.getcwd()
    for name in names or BENCHMARKS:
        scratch = Path(tempfile.mkdtemp(prefix="remand-bench-", dir="/var/tmp"))
        (scratch / "home").mkdir()
        os.environ.update(HOME=str(scratch / "home"), REMAND_STATE_DIR=str(scratch / "state"))
        try:
            importlib.import_module(f"bench_{name}").run(scratch)
        finally:
            os.chdir(stage)
            # The last task's layers may still be vanishing, which chmod takes for a failure.
            subprocess.run(["chmod", "-fR", "u+rwx", scratch], check=False)
            subprocess.run(["rm", "-rf", scratch], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
