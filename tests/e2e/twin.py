"""Does the same steps twice, in a plain folder and through remand, and compares the two after each.

In the plain folder, the steps of both sides go to one tree. The sandbox must always show that tree, and the host must
have it after an apply. A step on the host that would conflict has an apply put before it."""
import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Box, snapshot, wait_until
from live_fixtures import Live
from twin_steps import IN_PLACE, SCRIPTS, SERVER, SETUP, WHOLE

DATES = {"GIT_AUTHOR_DATE": "2020-01-01T00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00Z"}
LIST = r"""find . -name .git -prune -o -name 'server.db*' -o -printf '%p %y %m %l\n' -type f -exec cksum {} +"""
GIT = "git status --porcelain --branch; git for-each-ref; git stash list --format=%H"


def files_of(tree):
    return {path: found for path, found in snapshot(tree).items() if not path.startswith((".git/", "server.db"))}


def links_of(tree):
    names = {}
    for path in files_of(tree):
        names.setdefault((tree / path).lstat().st_ino, set()).add(path)
    return sorted(sorted(paths) for paths in names.values() if len(paths) > 1)


def rows_of(tree):
    with contextlib.closing(sqlite3.connect(tree / "server.db")) as database:
        return database.execute("select v from t").fetchall()


def differing(first, second):
    first, second = files_of(first), files_of(second)
    return {path for path in {*first, *second} if first.get(path) != second.get(path)}


def meets(paths, others):
    return any(f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/") for a in paths for b in others)


class Twin:
    def __init__(self, box, mode, snapshot, tmpfs):
        self.box, self.mode, self.is_copy = box, mode, snapshot == "copy"
        self.plain = box.root / "plain"
        self.flags = box.manifest({"snapshot": snapshot, "env": {"set": DATES}})
        box.env.update(DATES, REMAND_MANIFEST=str(self.flags[1]), REMAND_APPLY="1")
        if tmpfs:
            box.env["REMAND_STATE_DIR"] = tempfile.mkdtemp(dir="/dev/shm")
        box.host(SETUP)
        box.call("cp", "-a", box.workspace, self.plain)
        self.live = Live(box, f"sh:{box.workspace}" if mode == "shell" else "k")
        # The task whose changes wait, and the host as it was before an apply that can be undone.
        self.task = self.before_apply = self.server = None
        # By name, copies of the plain tree. By file, the lines that the sandbox has edited since the last apply.
        self.checkpoints, self.lines = {}, {}
        # Where remand cannot know what was built from what, it may have more rebuilt than the plain tree needs.
        self.may_rebuild = self.has_git_waiting = False
        if mode != "task":
            self.live.start(*self.flags)

    def close(self):
        self.stop_server()
        for sandbox in self.box.json("ls", "--all"):
            self.box.remand("discard", "--id", sandbox["id"])
        shutil.rmtree(self.box.env["REMAND_STATE_DIR"], ignore_errors=True)

    def plainly(self, script, tree=None):
        return self.box.call("sh", "-c", script, cwd=tree or self.plain, status=None).stdout

    def inside(self, script):
        if self.mode == "shell":
            return self.box.call("remand-sh", "-c", script).stdout
        if self.mode == "live":
            return self.live.remand("exec", *(["--refresh"] if self.is_copy else []), "-c", script).stdout
        self.apply()
        result = self.box.json("run", *self.flags, "-c", script)
        self.task = result["id"]
        return result["stdout"]

    def compare(self, script, other, where):
        # Each step's own output comes first, and `find` lists in no order.
        expected, found = self.plainly(script).splitlines(), other(script).splitlines()
        assert sorted(found) == sorted(expected), f"{where}: {sorted(set(found) ^ set(expected))}"

    def script_of(self, name, arguments):
        words = " ".join(map(str, arguments))
        return f"sh -c '{SCRIPTS[name]}' \"$(mktemp)\" {words} >/dev/null 2>&1; echo status $?"

    def is_possible(self, name, arguments):
        path = self.plain / str(arguments[0]) if name in IN_PLACE else None
        return path is None or not path.is_file() or path.lstat().st_nlink == 1

    def do_inside(self, name, *arguments):
        if not self.is_possible(name, arguments):
            return
        if self.mode == "task":
            self.apply()
        if name == "sneak":
            # Within the second of the file's last change, git inside can miss it: see "Limits" in docs/git.md.
            time.sleep(1.02 - time.time() % 1)
        if name == "line":
            self.lines.setdefault(arguments[0], set()).add(arguments[1])
        for path in self.lines.keys() | set(map(str, arguments)) if name != "line" else []:
            if name in WHOLE or meets([path], map(str, arguments)):
                self.lines[path] = {None}
        self.has_git_waiting |= name in WHOLE
        self.compare(
            f"{self.script_of(name, arguments)}; {LIST}; {GIT if name in WHOLE else ''}", self.inside, "inside"
        )
        if self.mode == "shell":
            self.note_applied(None)

    def merges(self, name, arguments):
        """Whether it edits a line far from those that the sandbox has edited, in a file that still has its lines."""
        edited = self.lines.get(arguments[0], {None}) if name == "line" else {None}
        return not {None, arguments[-1]} & edited and not self.has_git_waiting

    def do_host(self, name, *arguments):
        if not self.is_possible(name, arguments):
            return
        paths = [str(word) for word in arguments]
        waiting = differing(self.plain, self.box.workspace)
        has_met = meets(paths, waiting | set(self.lines)) or (
            name in IN_PLACE | {"link"} and links_of(self.box.workspace)
        )
        if name in WHOLE or (has_met and not self.merges(name, arguments)) or self.has_git_waiting:
            self.apply()
        script = self.script_of(name, arguments)
        for checkpoint, tree in list(self.checkpoints.items()):
            if name in WHOLE or meets(paths, differing(tree, self.plain) | tree_history(tree)):
                del self.checkpoints[checkpoint]
            else:
                self.plainly(script, tree)
        self.may_rebuild |= bool(differing(self.plain, self.box.workspace) or self.lines)
        self.before_apply = None
        self.compare(script, lambda script: self.plainly(script, self.box.workspace), "on the host")
        if self.mode != "task":
            self.check_inside()

    def check_inside(self):
        self.compare(f"{LIST}; true", self.inside, "inside")

    def apply(self):
        before = files_of(self.box.workspace)
        if self.mode == "task" and self.task is None:
            return
        report = self.box.json("apply", self.task) if self.mode == "task" else self.live.json("apply")
        self.note_applied(before if report["applied"] else None)

    def note_applied(self, before):
        self.before_apply = before and (before, self.task, self.lines, self.has_git_waiting)
        self.task, self.lines, self.has_git_waiting = None, {}, False
        host = self.box.workspace
        assert not differing(self.plain, host), f"after an apply: {differing(self.plain, host)}"
        assert links_of(host) == links_of(self.plain)
        self.compare(GIT, lambda script: self.plainly(script, host), "git on the host")
        fresh, expected = (self.plainly("make -q; echo $?", tree) for tree in (host, self.plain))
        assert fresh == expected or (self.may_rebuild and expected == "0\n"), f"make -q gives {fresh}"

    def undo(self):
        if not self.before_apply or (self.mode == "task" and self.task):
            return
        before, task, lines, had_git = self.before_apply
        self.box.remand("undo", task) if task else self.live.remand("undo")
        assert files_of(self.box.workspace) == before
        self.before_apply, self.task, self.has_git_waiting, self.may_rebuild = None, task, True, True

    def checkpoint(self, name):
        self.live.remand("checkpoint", name)
        tree = self.checkpoints[name] = Path(tempfile.mkdtemp(dir=self.box.root)) / "tree"
        self.box.call("cp", "-a", self.plain, tree)

    def rewind(self, name):
        if name not in self.checkpoints:
            return
        self.live.remand("rewind", name)
        self.stop_server()
        shutil.rmtree(self.plain)
        self.box.call("cp", "-a", self.checkpoints[name], self.plain)
        self.has_git_waiting = self.may_rebuild = True
        self.compare(f"{LIST}; {GIT}", self.inside, "after a rewind")
        if self.mode == "shell":
            self.note_applied(None)

    def serve(self, word):
        if self.server is None:
            plain = self.box.spawn("python3", "-Sc", SERVER, cwd=self.plain, text=True)
            assert plain.stdout.readline() == "ready\n"
            self.server = plain, str(self.live.json("exec", "--background", "--", "python3", "-Sc", SERVER)["pid"])
        plain, pid = self.server
        print(word, file=plain.stdin, flush=True)
        plain.stdout.readline()
        self.live.remand("input", pid, input=f"{word}\n")
        wait_until(lambda: f"wrote {word}\n" in self.live.remand("output", pid).stdout)

    def stop_server(self):
        if self.server is not None:
            self.server[0].kill()
            self.server[0].communicate()
        self.server = None

    def clone(self):
        if self.mode == "shell":
            return
        original, self.live = self.live, Live(self.box, self.live.key + "c")
        self.box.remand("clone", original.key, "--key", self.live.key)
        original.remand("discard")
        self.checkpoints, self.before_apply = {}, None
        self.restarted()

    def restart(self):
        self.live.remand("stop")
        self.restarted()

    def restarted(self):
        self.stop_server()
        self.live.start(*self.flags)
        self.check_inside()

    def kill(self, what, name, delay_ms):
        if what == "rewind" and name not in self.checkpoints:
            return
        caller = self.box.spawn("remand", what, *self.live.naming, *([name] if what == "rewind" else []))
        time.sleep(delay_ms / 1000)
        os.kill(self.live.supervisor(), signal.SIGKILL)
        caller.kill()
        caller.communicate()
        wait_until(lambda: self.live.status() != "running")
        self.stop_server()
        self.before_apply = None
        self.live.start(*self.flags)
        self.rewind(name) if what == "rewind" else self.apply() if what == "apply" else self.check_inside()

    def do_remand(self, name, *arguments):
        if self.mode != "task" or name in ("apply", "undo"):
            getattr(self, name)(*arguments)

    def run(self, steps):
        for side, name, *arguments in steps:
            for tree in self.checkpoints.values() if side == "inside" else []:
                with open(tree.parent / "touched", "a") as touched:
                    print(*arguments, file=touched)
            getattr(self, f"do_{side}")(name, *arguments)
        self.apply()
        assert self.box.call("git", "fsck", "--no-dangling").stdout == ""
        if self.mode != "task":
            assert self.live.changes() == {}
        if (self.plain / "server.db").exists():
            self.stop_server()
            assert rows_of(self.box.workspace) == rows_of(self.plain)


def tree_history(tree):
    """The paths that steps inside have named since a checkpoint, also those that are now as they were."""
    touched = tree.parent / "touched"
    return set(touched.read_text().split()) if touched.exists() else set()


def run_twin(box, setting, steps):
    twin = Twin(box, **setting)
    try:
        twin.run(steps)
    finally:
        twin.close()


def failure_of(root, setting, steps):
    scratch = Path(tempfile.mkdtemp(dir=root))
    try:
        run_twin(Box(scratch), setting, steps)
    except (AssertionError, subprocess.SubprocessError) as error:
        return error
    finally:
        subprocess.run(["sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', scratch], check=True)
    return None


def shrink(root, setting, steps, error):
    """Leaves out ever smaller runs of steps, for as long as the rest still fails."""
    size = len(steps) // 2
    while size:
        at = len(steps) - size
        while at >= 0:
            fewer = steps[:at] + steps[at + size :]
            if found := failure_of(root, setting, fewer):
                steps, error = fewer, found
            at -= size
        size //= 2
    return steps, error
