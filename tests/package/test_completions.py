"""The installed completions, as the real shells find them."""
import os
import pty
import re
import select

import pytest
from harness import PATIENCE

pytest_plugins = ["live_fixtures"]

# What is typed, and the word that Tab makes of its end.
CASES = {
    "remand chec": "checkpoint",
    "remand --vers": "--version",
    "remand run --allow-h": "--allow-host",
    "remand run --mount here -m herm": "hermetic",
    "remand run -m tea": "team.json",
    "remand run -C tr": "tree/",
    "remand run --env=A=b -- sha512s": "sha512sum",
    "remand run -- cat tea": "team.json",
    "remand apply --intera": "--interactive",
    "remand diff --fail-on fl": "flagged",
    "remand diff --fail-on=fl": "--fail-on=flagged",
    "remand exec --timeout 2m thr": "thread-42",
    "remand stop --key thr": "thread-42",
    "remand fs mk": "mkdir",
    "remand fs ls thr": "thread-42",
    "remand fs rm --f": "--force",
    "remand policy test --s": "--strict",
    "remand policy test a.json tea": "team.json",
    "remand audit ver": "verify",
    "remand import two": r"two\ words.remand",
    "remand import two\\ w": r"two\ words.remand",
    # Nothing fits: another verb's option, a command's own option, a host's file where a sandbox belongs.
    "remand fs read --f": "--f",
    "remand run -- true --allow-h": "--allow-h",
    "remand stop tea": "tea",
}

INTERACTIVE = {
    "bash": (["bash", "--norc"], "source /usr/share/bash-completion/bash_completion"),
    "zsh": (["zsh", "-f"], "bindkey -e; unsetopt auto_remove_slash; autoload compinit; compinit -uD"),
}


@pytest.fixture
def cases(box, lives):
    for name in ("team.json", "tree/leaf", "trap.txt", "two words.remand"):
        box.write(name)
    sandbox = lives("thread-42").start()["id"]
    return {**CASES, f"remand discard {sandbox[:6]}": sandbox}


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_tab_at_a_terminal(box, cases, shell):
    argv, set_up = INTERACTIVE[shell]
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = box.spawn("setsid", "--ctty", *argv, env={"TERM": "xterm"}, **streams)

    def enter(keys):
        os.write(ours, keys.encode() + b"\n")
        seen = b""
        while not seen.endswith(b"42>") and not re.search(rb"\n[^\n]*42>[^\n]*$", seen):
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 4096)
        return seen.decode()

    try:
        enter(f"{set_up}; PS1=$((6 * 7))'>'")
        # The completed line is put in quotes and printed.
        lines = {typed: enter(f"{typed}\t'\x01printf '\\133%s\\135' '") for typed in cases}
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    found = {typed: re.search(r"\[(remand [^\n]*?)[ =]?\]", line)[1] for typed, line in lines.items()}
    assert {typed: re.split(r"(?<!\\) ", line)[-1] for typed, line in found.items()} == cases


def test_fish(box, cases):
    for typed, expected in cases.items():
        done = box.call("fish", "-c", "complete -C $argv[1]", typed)
        word = re.split(r"(?<!\\) ", typed)[-1].replace("\\", "")
        # Fish also lists looser matches, and takes them only when there is no better one.
        offers = {line.split("\t")[0] for line in done.stdout.splitlines() if line.startswith(word)}
        assert (offers or {word}) == {expected.replace("\\", "")} and done.stderr == "", typed
