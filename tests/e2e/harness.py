"""A scratch machine for one test: a home, a state directory and a workspace, and remand run on them."""
import glob
import json
import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

# Only ever a bound on a hang. The emulated machine needs far more than a real one.
PATIENCE = float(os.environ.get("REMAND_TEST_PATIENCE", "60"))


def write(path, content="", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mode is not None:
        path.chmod(mode)
    return path


def snapshot(tree, times=False):
    """Every path below the tree, with its mode and content."""
    found = {}
    await_empty_trash(tree)
    for folder, folders, files in os.walk(tree):
        for name in folders + files:
            path = Path(folder, name)
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else None
            if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                content = path.read_bytes()
            found[str(path.relative_to(tree))] = (status.st_mode, content, status.st_ctime_ns if times else None)
    return found


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return answer


def await_empty_trash(tree):
    """A task's layers may be going from a state directory, which is the tree or lies in it, just after the task."""
    wait_until(lambda: not any(glob.glob(f"{glob.escape(str(tree))}/{place}trash/*") for place in ("", "state/")))


def processes_with(marker):
    """The ids of the live processes that have the marker in their command line."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
        except OSError:
            pass
    return found


def memory_holds(pid, text):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in (line.split()[0].split("-") for line in maps if line.split()[1].startswith("rw")):
            memory.seek(int(start, 16))
            if text.encode() in memory.read(int(end, 16) - int(start, 16)):
                return True
    return False


def kinds(result):
    """The changes outside .git, as {path: kind}."""
    return {c["path"]: c["kind"] for c in result["changes"] if ".git" not in c["path"].split("/")}


class Box:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.state = root / "state"
        self.workspace = root / "work"
        self.workspace.mkdir()
        write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@remand.test\n[init]\ndefaultBranch = main\n")
        passed = ("PATH", "USER", "LANG", "REMAND_ISOLATION", "REMAND_KERNEL")
        self.env = {name: os.environ[name] for name in passed if name in os.environ}
        # Tests make no cgroup on a real machine. The virtual one names a subtree for them.
        self.env["REMAND_CGROUP"] = os.environ.get("REMAND_CGROUP", "none")
        self.env.update(HOME=str(self.home), REMAND_STATE_DIR=str(self.state))
        self.manifests = 0

    def write(self, name, content="", mode=None):
        return write(self.workspace / name, content, mode)

    def own_programs(self):
        """From now on remand is a copy that the caller owns, as in a checkout. Returns its folder."""
        folder = shutil.copytree(Path(shutil.which("remand")).parent, self.root / "programs")
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"
        return folder

    def manifest(self, content):
        """Writes a manifest outside the workspace, and returns the flags that name it."""
        self.manifests += 1
        text = content if isinstance(content, (str, bytes)) else json.dumps(content, default=str)
        return ["-m", write(self.root / f"manifest-{self.manifests}.json", text)]

    def spawn(self, *argv, env=None, **options):
        """Starts a host process in the workspace, with its three streams piped."""
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        return subprocess.Popen(argv, env={**self.env, **(env or {})}, **{"cwd": self.workspace, **pipes, **options})

    def call(self, *argv, env=None, status=0, **options):
        """Runs a host process in the workspace. Fails the test on another exit status, unless that is None."""
        defaults = {"cwd": self.workspace, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": PATIENCE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        if options.get("text", True):
            defaults.update(text=True, errors="surrogateescape")
        done = subprocess.run(argv, env={**self.env, **(env or {})}, **{**defaults, **options})
        assert status is None or done.returncode == status, f"{argv} gave {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def host(self, script, **options):
        """The output of a shell script that runs outside any sandbox."""
        return self.call("sh", "-ec", script, **options).stdout

    def repository(self, files):
        for name, content in files.items():
            self.write(name, content)
        self.host("git init -q; git add -A; git commit -qm first")

    def remand(self, *arguments, **options):
        return self.call("remand", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.remand(*arguments, "--json", **options).stdout)

    def task(self, script, *flags, manifest=None, **options):
        """The result of a shell script in a sandbox. The script stops at its first failure."""
        named = self.manifest(manifest) if manifest is not None else []
        return self.json("run", *named, *flags, "-c", "set -e\n" + script, **options)

    def inside(self, script, *flags, **options):
        return self.task(script, *flags, **options)["stdout"]

    def probe(self, words, *flags, **options):
        """What the probe met in a sandbox: ok, or the name of an errno."""
        return self.inside(f"probe {words}", *flags, **options).strip()

    def audit(self, result, kind=None):
        return [record for record in self.json("audit", result["id"]) if kind in (None, record["type"])]
