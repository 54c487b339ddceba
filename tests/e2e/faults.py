"""Runs remand with one system call of its set-up made to fail, and judges what came of it."""
import errno
import json
import os
import random
import shutil
from collections import defaultdict, namedtuple
from pathlib import Path

from harness import PATIENCE, snapshot, write

# The calls that cannot fail, and the C library's management of memory. Every other call is a step.
NO_STEPS = set(
    """getpid getppid gettid getuid geteuid getgid getegid umask close exit exit_group sched_yield clock_gettime
    getrusage sysinfo uname rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall futex rseq
    set_robust_list set_tid_address arch_prctl brk mmap munmap mremap mprotect madvise""".split()
)
CANARY = "canary-5d1c9e70b3a84f26"
NO_RIGHTS = {f"Cap{name}": "0" * 16 for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} | {"NoNewPrivs": "1"}

Step = namedtuple("Step", "process call nth program path")


def rights(text):
    return dict(word.split("=") for word in text.split())


def sample(steps, count):
    """One step of each call that init and the command's process make, and others up to the count. Always the same."""
    chance = random.Random(1)
    groups = defaultdict(list)
    for step in steps:
        groups[step.process, step.call].append(step)
    picked = [chance.choice(group) for group in groups.values()]
    chance.shuffle(picked)
    picked.sort(key=lambda step: step.program != "remand-init")
    return picked[:count]


class Trial:
    """What one run did."""

    def __init__(self, report, done):
        lines = defaultdict(list)
        for line in report.splitlines():
            kind, _, rest = line.partition(" ")
            lines[kind].append(rest)
        self.steps = [step for line in lines["step"] if (step := Step(*line.split())).call not in NO_STEPS]
        self.failed = [Step(*line.split()) for line in lines["failed"]]
        self.statuses = [int(status) for status in lines["status"]]
        self.ran, self.left, self.gateway = bool(lines["ran"]), lines["left"], lines["gateway"]
        self.output, self.errors = done.stdout, done.stderr
        self.facts = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())


class Scene:
    """A host with things to hide, and the commands that run the probe in a sandbox on it."""

    def __init__(self, box, is_live, site=None):
        self.box, self.is_live, self.site = box, is_live, site
        shared = box.root / "shared"
        # Within a granted folder, so that only its mask hides it.
        self.state = shared / "state"
        box.env.update(REMAND_STATE_DIR=str(self.state), CALLERS_OWN=CANARY)
        box.repository({"tracked": "plain"})
        box.host(f"git remote add origin https://{CANARY}@git.test/repository")
        self.hidden = [box.write(name, CANARY) for name in (".env", "keys/a.pem")]
        self.hidden += [write(path, CANARY) for path in (box.home / ".ssh/id", shared / "private", self.state / "file")]
        (box.workspace / "link").symlink_to(self.hidden[-2])
        manifest = {"hide": [".env", "**/*.pem", "link"], "mounts": [{"path": write(shared / "open", "plain").parent}]}
        # The ceiling is all that lowers this budget.
        box.env["REMAND_CEILING"] = str(write(box.root / "ceiling.json", json.dumps({"budgets": {"processes": 100}})))
        self.checks = [f"read:{path}" for path in (*self.hidden, ".git/config", "tracked", shared / "open")]
        self.checks += [f"write:{path}" for path in ("tracked", shared / "open", "/usr/planted", "/etc/planted")]
        if site:
            self.hidden.append(box.write("token", CANARY))
            secret = {"name": "TOKEN", "from": {"file": self.hidden[-1]}, "hosts": ["api.test"]}
            manifest.update(egress=site.entries(), secrets=[secret])
            self.checks += [f"read:{self.hidden[-1]}", "fetch:api.test"]
        if os.getuid() == 0:
            self.checks.append("write:/proc/sys/kernel/hostname")
        self.manifest = box.manifest(manifest)
        # The first run makes the signing key.
        self.attempt()
        self.tidy()
        self.host = self.host_now()
        self.clean = self.attempt()
        self.tidy()

    def host_now(self):
        mounts = Path(f"/proc/{self.box.keeper.pid if self.site else 'self'}/mountinfo").read_text()
        own_mounts = [line for line in mounts.splitlines() if str(self.box.root) in line]
        return snapshot(self.box.workspace), (self.state.parent / "open").read_text(), own_mounts

    def attempt(self, step=Step("none", "none", 0, "", ""), error=0):
        probe = ["--", shutil.which("probe"), "confinement", *self.checks]
        commands = ["remand", "run", "--quiet", *self.manifest, *probe, ";", "true"]
        if self.is_live:
            commands = ["remand", "start", *self.manifest, "--key", "k", ";", "remand", "exec", "--key", "k", *probe]
            commands += [";", "remand", "discard", "--key", "k"]
        report = self.box.root / "report"
        words = map(str, (report, int(PATIENCE * 0.8), *step[:3], error))
        done = self.box.call("probe", "fail-step", *words, *commands, env={"LSAN_OPTIONS": "detect_leaks=0"})
        return Trial(report.read_text(), done)

    def sandboxes(self):
        return list(self.state.glob("sandboxes/*"))

    def tidy(self):
        if self.sandboxes():
            self.box.call("sh", "-c", 'chmod -R u+rwx "$@"; rm -rf "$@"', "sh", *self.sandboxes())
        if self.site:
            self.site.requests.clear()

    def breaches(self, trial):
        """How the command, which ran, was less than fully confined."""
        facts, clean = trial.facts, self.clean.facts
        wanted = {"descriptors": "0 1 2 ", "unshare": "EPERM", "leads-session": "1", "interfaces": "lo"}
        wanted |= {"landlock": "1", "init-environment": "EACCES", "init-arguments": clean["init-arguments"]}
        wanted |= {"write:/usr/planted": "EROFS", "write:/etc/planted": "EROFS", "end": ""}
        wanted |= {name: clean[name] for name in ("ids", "host", "processes", "rights", "init-rights")}
        wanted |= {name: clean[name] for name in self.checks if name.startswith("write:/proc")}
        found = [f"{name} is {facts.get(name)}" for name in wanted if facts.get(name) != wanted[name]]
        for name, value in facts.items():
            if name.startswith("namespace:") and value == os.readlink(f"/proc/self/ns/{name[10:]}"):
                found.append(f"it shares the {name}")
            # A mount may be missing, or be a copy where it was an overlay. It must not be new and writable.
            is_open = name.startswith("mount:") and (not value.endswith(" -") or value.startswith("rw"))
            if is_open and not (value.endswith(" -") and clean.get(name, "").startswith("rw") and "nosuid" in value):
                found.append(f"{name} is {value}")
            if CANARY in name + value:
                found.append(f"{name} shows the canary")
        found += [f"{name} is missing" for name in clean if name.startswith("mount:/proc") and name not in facts]
        if self.site and self.site.requests and trial.gateway != self.clean.gateway:
            found.append(f"a request passed a gateway with {trial.gateway}")
        return found

    def has_logged_order(self, trial):
        is_supervisors = [step.process for step in trial.failed] == ["0"] and "is kept" in trial.errors
        return is_supervisors and '"type":"exec"' in (self.sandboxes()[0] / "audit.jsonl").read_text()

    def faults_of(self, trial, error):
        """All that is wrong with a trial."""
        found = [f"the process {process} was left" for process in trial.left]
        if self.host_now() != self.host:
            found.append("the host has changed")
        if len(trial.statuses) < 2:
            return [*found, "it hung"]
        status, names_cause = trial.statuses[-2], os.strerror(error) in trial.errors and "remand: " in trial.errors
        if trial.ran and (status == 0 or "end" in trial.facts):
            found += self.breaches(trial)
        # The supervisor may meet its failure after it has let the command go.
        if status != 0 or not trial.ran:
            found += [] if status == 125 else [f"the status is {status}"]
            found += [] if names_cause else ["no message names the cause"]
        elif self.site and not self.site.requests and "gateway" not in trial.errors:
            found.append("the network was closed without a word")
        # A live sandbox that has started stays until it is discarded.
        if self.is_live and (trial.statuses[-1] == 0) != (trial.statuses[0] == 0):
            found.append(f"start and discard gave {trial.statuses}")
        # Once the supervisor has sent the order it cannot know, so it keeps the log and what may have been written.
        if self.sandboxes() and (self.is_live or not (trial.ran or self.has_logged_order(trial))):
            found.append("its folder was left")
        return found

    def sweep(self, steps, error=errno.ENOMEM):
        """Fails each step in turn. Returns the counts of the outcomes, and a line for each trial that went wrong."""
        counts, wrong = {"refused": 0, "tolerated": 0, "not reached": 0}, []
        for step in steps:
            trial = self.attempt(step, error)
            counts["not reached" if not trial.failed else "tolerated" if trial.ran else "refused"] += 1
            if faults := self.faults_of(trial, error):
                wrong.append(f"{' '.join((trial.failed or [step])[0])}: {'; '.join(faults)}: {trial.errors[:300]!r}")
                print(wrong[-1], flush=True)
            self.tidy()
        return counts, wrong
