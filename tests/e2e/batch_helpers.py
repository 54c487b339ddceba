"""What the tests of both batch engines share."""
import json

from harness import write

# Every kind of change, and one that is held.
EDITS = "echo new > added; echo more >> kept; rm gone; mv folder moved; chmod +x kept; ln -s kept link; echo x > .envrc"


def fill_for_edits(box):
    for name in ("kept", "gone", "folder/inner"):
        box.write(name, name + "\n")


def batch_of(box, tasks, *flags):
    """The words of a batch command. `tasks` is a list of lines, or {id: command}."""
    if isinstance(tasks, dict):
        tasks = [{"id": name, "command": command} for name, command in tasks.items()]
    lines = [task if isinstance(task, str) else json.dumps(task, default=str) for task in tasks]
    return ["batch", write(box.root / "tasks.jsonl", "\n".join(lines)), "--out", box.root / "out", *flags]


def results_in(out):
    """By task. No task may have two."""
    path = out / "results.jsonl"
    results = [json.loads(line) for line in (path.read_text() if path.exists() else "").split("\n")[:-1]]
    by_task = {result["task"]: result for result in results}
    assert len(by_task) == len(results)
    return by_task


def ledger_in(box):
    """A folder in which tasks note that they ran, and the flags that let them write to it."""
    folder = box.root / "ledger"
    folder.mkdir()
    return folder, ["--mount", f"{folder}:write-through"]


def assert_only_results(out):
    bundles = {result["bundle"] for result in results_in(out).values()} - {None}
    found = {str(path.relative_to(out)) for path in out.rglob("*")}
    assert found == {".lock", "bundles", "index.html", "results.jsonl", *bundles}
