"""Random file operations, in a sandbox and natively on a twin: apply makes the trees equal, undo brings one back."""
import json
import os

import pytest
from harness import snapshot
from review_helpers import identities

SEEDS = range(int(os.environ.get("REMAND_TEST_SEEDS", "12")))

# Prints what each operation met, so the two runs can be compared step by step.
OPERATIONS = r"""
import os, random, shutil, sys
random.seed(sys.argv[1])
os.umask(0o022)
NAMES = ["a", "b", "c.txt", "d e", "\udcff\n%"]

def anywhere():
    return "/".join(random.choices(NAMES, k=random.choice([1, 1, 2, 2, 3])))

def existing():
    found = sorted(os.path.join(top, name) for top, folders, files in os.walk(".") for name in folders + files)
    return random.choice(found or ["a"])

def content():
    text = b"".join(b"%d\n" % random.randrange(9) for _ in range(random.randrange(30)))
    return random.choice([text, text, b"", random.randbytes(300), bytes(9000) + text])

def put(path, mode):
    with open(path, mode) as file:
        file.write(content())

def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)

def make(path):
    kind = random.randrange(5)
    if kind == 0:
        os.symlink(anywhere(), path)
    elif kind < 3:
        os.mkdir(path)
        put(os.path.join(path, random.choice(NAMES)), "wb")
    else:
        put(path, "wb")

def swap(path):
    remove(path)
    make(path)

def chmod(path):
    os.chmod(path, random.choice([0o700, 0o755, 0o775] if os.path.isdir(path) else [0o600, 0o644, 0o755, 0o444]))

operations = [
    lambda: make(anywhere()), lambda: make(anywhere()), lambda: make(anywhere()), lambda: os.makedirs(anywhere()),
    lambda: put(existing(), "ab"), lambda: put(existing(), "wb"), lambda: put(existing(), "r+b"),
    lambda: os.truncate(existing(), random.randrange(20000)), lambda: os.utime(existing()),
    lambda: remove(existing()), lambda: swap(existing()), lambda: chmod(existing()),
    lambda: os.rename(existing(), anywhere()), lambda: os.rename(existing(), existing()),
]
for _ in range(int(sys.argv[2])):
    try:
        random.choice(operations)()
        print("done")
    except OSError:
        print("refused")
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_apply_yields_the_tree_that_the_workload_saw_and_undo_the_original(box, snapshot_kind, seed):
    twin = box.root / "twin"
    program = ["/usr/bin/python3", "-Sc", OPERATIONS]
    box.call(*program, f"start {seed}", "120")
    box.call("cp", "-a", box.workspace, twin)
    before, files = snapshot(box.workspace), identities(box.workspace)

    native = box.call(*program, str(seed), "60", cwd=twin)
    manifest = box.manifest({"snapshot": snapshot_kind})
    result = json.loads(box.remand("run", "--json", *manifest, "--", *program, str(seed), "60").stdout)
    assert result["stdout"] == native.stdout and result["changes"]
    box.remand("apply", "--expect", result["digest"])
    assert snapshot(box.workspace) == snapshot(twin)
    box.remand("undo")
    assert snapshot(box.workspace) == before and identities(box.workspace) == files
