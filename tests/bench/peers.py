"""The other sandboxes, each set up to run `true` in a workspace."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from timing import Contender

SYSTEM = [path for path in ("/usr", "/etc", "/bin", "/lib", "/lib64") if os.path.exists(path)]


def bubblewrap(workspace: Path, scratch: Path) -> list[str]:
    """The least that gives a command the same kind of view: no seccomp, no log and no sealing."""
    for name in ("upper", "work"):
        (scratch / name).mkdir(exist_ok=True)
    argv = ["bwrap", "--unshare-all", "--die-with-parent"]
    for path in SYSTEM:
        argv += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--overlay-src", str(workspace)]
    return argv + ["--overlay", str(scratch / "upper"), str(scratch / "work"), str(workspace), "true"]


def floor(workspace: Path, folder: Path, *command: str) -> Contender:
    def renew_work() -> None:
        """A volatile overlay leaves a mark that refuses the next mount."""
        if (folder / "work/work").exists():
            for mark in ("work/work", "work/work/incompat", "work/work/incompat/volatile"):
                (folder / mark).chmod(0o700)
            shutil.rmtree(folder / "work/work")

    for name in ("upper", "work"):
        (folder / name).mkdir(parents=True)
    argv = ["floor", str(workspace), str(folder / "upper"), str(folder / "work"), *command]
    return Contender("the floor: namespaces and an overlay", argv, renew_work)


def container_runtimes(workspace: Path, bundle: Path) -> list[Contender]:
    """runc's rootless defaults, with the host's system for an image and no overlay."""
    (bundle / "rootfs").mkdir(parents=True)
    subprocess.run(["runc", "spec", "--rootless"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=["true"], terminal=False, cwd=str(workspace))
    config["linux"]["namespaces"].append({"type": "network"})
    config["mounts"] = [mount for mount in config["mounts"] if not mount["destination"].startswith("/sys")]
    for path in [*SYSTEM, str(workspace)]:
        config["mounts"].append({"destination": path, "type": "bind", "source": path, "options": ["rbind"]})
    (bundle / "config.json").write_text(json.dumps(config))
    run = ["--root", str(bundle / "state"), "run", "--bundle", str(bundle), "bench"]
    return [Contender("runc", ["runc", *run]), Contender("crun", ["crun", "--cgroup-manager=disabled", *run])]


def runsc() -> Contender:
    return Contender("runsc do", ["runsc", "--rootless", "--network=none", "do", "true"])


def agent_sandboxes() -> list[Contender]:
    """Those that are installed, with their defaults."""
    found = []
    for name, argv in (("srt", ["srt", "true"]), ("codex sandbox", ["codex", "sandbox", "--", "true"])):
        if shutil.which(argv[0]):
            found.append(Contender(name, argv))
        else:
            print(f"{name} is not installed, and is left out", file=sys.stderr)
    return found
