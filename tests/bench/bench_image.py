"""Start to exit of `true` on an image, beside the host's system and the container runtimes; and the disk it takes."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from fixtures import fill, rerun_without_network
from timing import Contender, race

# The stage has it beside bench. scripts/debian-image builds it.
DEBIAN = Path(os.environ.get("REMAND_TEST_DEBIAN", Path(__file__).parent.parent / "debian.tar"))
ROUNDS = int(os.environ.get("REMAND_BENCH_ROUNDS", "500"))


def quietly(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def make_image(scratch: Path) -> str:
    image = f"{scratch}/layout:debian"
    quietly("umoci", "init", "--layout", scratch / "layout")
    quietly("umoci", "new", "--image", image)
    quietly("umoci", "raw", "add-layer", "--image", image, DEBIAN)
    return image


def task(name: str, scratch: Path, manifest: dict[str, object]) -> Contender:
    path = scratch / f"manifest-{len(list(scratch.glob('manifest-*')))}.json"
    path.write_text(json.dumps(manifest))
    return Contender(name, ["remand", "run", "-m", str(path), "--", "true"])


def runtimes(image: str, workspace: Path, scratch: Path) -> list[Contender]:
    """On the same image, unpacked, with the workspace bound and no overlay."""
    bundle = scratch / "bundle"
    quietly("umoci", "unpack", "--rootless", "--image", image, bundle)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=["/bin/true"], terminal=False, cwd=str(workspace))
    config["linux"]["namespaces"].append({"type": "network"})
    config["mounts"] = [mount for mount in config["mounts"] if not mount["destination"].startswith(("/sys", "/etc"))]
    config["mounts"].append(
        {"destination": str(workspace), "type": "bind", "source": str(workspace), "options": ["rbind"]}
    )
    (bundle / "config.json").write_text(json.dumps(config))
    return [
        Contender(name, [name, *options, "--root", str(scratch / name), "run", "--bundle", str(bundle), "bench"])
        for name, *options in (["crun", "--cgroup-manager=disabled"], ["runc"])
    ]


def podman(workspace: Path, scratch: Path) -> Contender:
    """On the same files under an overlay, since a user without subordinate ids cannot load the image."""
    argv = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=none", "run", "--rm", "--network=none"]
    argv += ["--volume", f"{workspace}:{workspace}", "--rootfs", f"{scratch}/bundle/rootfs:O", "/bin/true"]
    return Contender("podman run", argv)


def can_run(peer: Contender) -> bool:
    tried = subprocess.run(peer.argv, text=True, capture_output=True) if shutil.which(peer.argv[0]) else None
    if tried is None or tried.returncode != 0:
        print(f"{peer.name} is left out: {tried.stderr.strip() if tried else 'it is not installed'}", file=sys.stderr)
    return tried is not None and tried.returncode == 0


def state_mib() -> float:
    return int(quietly("du", "-sk", os.environ["REMAND_STATE_DIR"]).split()[0]) / 1024


def disk(image: str, scratch: Path, count: int) -> None:
    os.environ["REMAND_STATE_DIR"] = str(scratch / "many")
    manifest = scratch / "root.json"
    manifest.write_text(json.dumps({"image": image, "user": "root"}))
    began = time.perf_counter()
    quietly("remand", "image", "pull", image)
    pulled, alone = time.perf_counter() - began, state_mib()
    for number in range(count):
        quietly("remand", "start", "--key", str(number), "-m", manifest)
        try:
            quietly("remand", "exec", "--key", str(number), "-c", "echo changed > /etc/note")
        finally:
            quietly("remand", "stop", "--key", str(number))
    print(f"\nThe image takes {alone:.1f} MiB, and {pulled:.1f} s to pull from a layout.")
    print(f"With {count} stopped sandboxes that each changed a system file, the state takes {state_mib():.1f} MiB.")


def measure(scratch: Path) -> None:
    workspace = fill(scratch / "empty", 0)
    os.chdir(workspace)
    os.environ["XDG_RUNTIME_DIR"] = str(scratch / "home")
    layout = make_image(scratch)
    image = f"oci:{layout}"
    own = [
        task("remand run", scratch, {}),
        task("on an image", scratch, {"image": image}),
        task("with a kept set-up", scratch, {"image": image, "setup": ["touch /etc/set-up"]}),
        task("as its root", scratch, {"image": image, "user": "root"}),
    ]
    race("Start to exit of `true`", own, rounds=ROUNDS, warm_up=3, shuffle=True)
    peers = [peer for peer in [*runtimes(layout, workspace, scratch), podman(workspace, scratch)] if can_run(peer)]
    first = task("remand run on the image", scratch, {"image": image})
    race("Beside the container runtimes", [first, *peers], rounds=ROUNDS // 5, warm_up=1, shuffle=True)
    disk(image, scratch, ROUNDS // 5)


def run(scratch: Path) -> None:
    """The peers might call home."""
    rerun_without_network(__file__, scratch)


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
