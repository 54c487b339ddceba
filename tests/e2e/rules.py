"""Policy files and requests for approval, for the tests."""
import json

from harness import wait_until, write


def rule(name, then, when, **more):
    return {"id": name, "when": when, "then": then, **more}


def swap_in(file, text):
    """A live sandbox may look at any moment, and would log a file that is half written."""
    return write(file.with_suffix(".new"), text).replace(file)


def policy(box, *rules, name="team", **more):
    content = {"version": 1, "name": name, "rules": rules, **more}
    return swap_in(box.root / f"{name}.json", json.dumps(content, default=str))


def waiting(box, count=1):
    """The newest request, once this many are waiting."""
    return wait_until(lambda: box.json("approvals")[count - 1 :])[-1]
