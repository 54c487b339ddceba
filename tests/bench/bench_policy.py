"""A decision over 1,000 rules beside a bare process start, and what rules and tracing cost a sandbox."""

import json
import subprocess
from pathlib import Path
from typing import Callable

from fixtures import fill
from timing import Contender, race

GIT = {"action": "exec", "program": "git", "args": ["push", "origin", "--flag-995"]}
REQUEST = {"action": "request", "host": "a.team-997.example", "port": 443, "method": "POST", "path": "/v1/items/7"}
TOOL = {"action": "tool", "tool": "tool_999", "context": {"tier": "vip", "starts_in": "23h"}}


def mixed(number: int) -> dict[str, object]:
    kinds: list[dict[str, object]] = [
        {"action": "exec", "program": "git", "args": {"contains": ["push", f"--flag-{number}"]}},
        {"action": "exec", "program": f"tool-{number}*", "cwd": "/srv/**"},
        {"action": "request", "host": f"*.team-{number}.example", "method": ["POST", "PUT"], "path": "/v1/**"},
        {"action": "connect", "host": f"db-{number}.example", "port": {"gte": 1024}},
        {"action": "tool", "tool": f"tool_{number}", "context.tier": "vip", "context.starts_in": {"lt": "24h"}},
    ]
    return kinds[number % 5]


def ranges(number: int) -> dict[str, object]:
    """No literal tells these apart, so each is tried."""
    return {"action": "tool", "tool": "pay", "args.amount": {"gte": number, "lt": number + 1}}


def write_policy(path: Path, when: Callable[[int], dict[str, object]]) -> str:
    rules = [{"id": f"r{number:03}", "when": when(number), "then": "ask"} for number in range(1000)]
    path.write_text(json.dumps({"rules": rules}))
    return str(path)


def run(scratch: Path) -> None:
    rules = write_policy(scratch / "mixed.json", mixed)
    workspace = fill(scratch / "work", 2000)
    manifest = scratch / "manifest.json"
    manifest.write_text(json.dumps({"policies": [rules]}))
    bare = Contender("no sandbox: true", ["true"])
    allowed = json.dumps({"action": "exec", "program": "ls"})
    check = Contender("remand policy check", ["remand", "policy", "check", "-p", rules, "--input", allowed])
    race("A whole process, which reads the 1,000 rules and signs its record", [bare, check], rounds=100, warm_up=5)

    print("\nOne decision over 1,000 loaded rules")
    cases = [
        ("a command", rules, GIT, "r995"),
        ("a command that no rule is about", rules, json.loads(allowed), "-"),
        ("a request", rules, REQUEST, "r997"),
        ("a tool", rules, TOOL, "r999"),
        (
            "1,000 ranges of one number",
            write_policy(scratch / "ranges.json", ranges),
            {"action": "tool", "tool": "pay", "args": {"amount": 999}},
            "r999",
        ),
    ]
    for name, file, action, expected in cases:
        _, rule, nanoseconds = subprocess.check_output(["decide", file, json.dumps(action)], text=True).split()
        if rule != expected:
            raise SystemExit(f"{name} was decided by {rule}")
        share = int(nanoseconds) / 1e6 / bare.median
        print(f"  {name:<44} median {int(nanoseconds) / 1000:9.2f} us   {share:.2%} of a bare start")

    task = ["remand", "run", "-C", str(workspace)]
    loop = ["-c", "for n in $(seq 500); do /bin/true; done"]
    contenders = [Contender("no policy", task + loop), Contender("1,000 rules", task + ["-m", str(manifest)] + loop)]
    race("500 commands in a sandbox", contenders, rounds=10, warm_up=1)
    read = ["-c", "find . -type f | xargs cat"]
    race(
        "Reading 2,000 files",
        [Contender("plain", task + read), Contender("--trace", task + ["--trace"] + read)],
        rounds=10,
        warm_up=1,
    )
