"""The ways in which a live sandbox ends with nobody asking."""
import resource
from pathlib import Path

from harness import processes_with, wait_until, write

pytest_plugins = ["live_fixtures"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_timed_writable_grant_stops_the_sandbox_and_does_not_come_back(box, live):
    out = write(box.root / "out/file").parent
    live.start()
    live.sh(f"echo before > before; test ! -e {out}")
    assert live.json("grant", "--mount", f"{out}:write-through", "--for", "5s")["restarted"]
    live.background(f"while :; do echo {box.root.name} >> {out}/file; echo during > during; sleep 0.05; done")
    wait_until(lambda: (out / "file").read_text())
    wait_until(lambda: live.status() == "stopped")
    assert processes_with(f"echo {box.root.name}") == []
    written = (out / "file").read_text()
    assert "stopped by its lifetime budget" in live.remand("exec", "--", "true", status=125).stderr
    assert [record["budget"] for record in live.audit("budget")] == ["lifetime"]

    assert live.start()["outcome"] == "recovered"
    assert live.sh(f"cat before during; test ! -e {out}; mkdir -p {out}; echo after > {out}/file") == "before\nduring\n"
    assert (out / "file").read_text() == written


def test_a_sandbox_ends_when_its_folder_is_deleted_and_its_neighbour_goes_on(box, lives):
    doomed, neighbour = lives("doomed"), lives("neighbour")
    neighbour.start()
    folder = box.state / "sandboxes" / doomed.start()["id"]
    doomed.background(f"while sleep 0.05; do : {box.root.name}; done")
    wait_until(lambda: processes_with(f": {box.root.name}"))
    box.call("sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', folder)
    wait_until(lambda: not is_running(doomed.supervisor()))
    assert processes_with(f": {box.root.name}") == [] and not folder.exists()
    assert neighbour.sh("echo here") == "here\n"


def test_a_supervisor_without_descriptors_stops_and_loses_no_file(live):
    live.start()
    live.run("echo kept > file")
    resource.prlimit(live.supervisor(), resource.RLIMIT_NOFILE, (3, 3))
    live.remand("stop", status=None)
    wait_until(lambda: not is_running(live.supervisor()))
    assert live.start()["outcome"] == "recovered" and live.sh("cat file") == "kept\n"
