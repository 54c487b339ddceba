"""The Mastra provider beside Mastra's own LocalSandbox under bubblewrap, both inside one Node process."""

import subprocess
from pathlib import Path


def run(scratch: Path) -> None:
    flags = ["--experimental-strip-types", "--disable-warning=ExperimentalWarning"]
    subprocess.run(["node", *flags, "tools/mastra/bench/compare.ts", str(scratch)], check=True)
