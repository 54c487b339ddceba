"""The tools of `remand mcp`."""
import re

from harness import snapshot, wait_until, write
from mcp_client import text_of

pytest_plugins = ["mcp_fixtures"]

NOTE = re.compile(r"^\[.*\]\n", re.MULTILINE)


def read_on(client, tool, text, **arguments):
    """Follows the notes from a cut answer to the end, as a model would."""
    whole = ""
    while note := re.search(r"^\[.* offset (\d+)\]\n", text, re.MULTILINE):
        assert len(text.encode()) < 21_000
        whole += text[: note.start()]
        text = client.call(tool, offset=int(note[1]), **arguments)
    return whole + NOTE.sub("", text)


def test_a_command_gives_its_streams_in_order_and_its_status(box, client):
    box.write("folder/file")
    text = client.call("execute_command", command="echo one; echo two >&2; cat; printf three; exit 3", fails=True)
    assert text == "one\ntwo\nthree\n[exit code 3]\n"
    assert client.sh("ls", cwd="folder") == "file\n"
    assert "--apply" in client.call("execute_command", command="ls", cwd="--apply", fails=True)
    assert "[exit code 124, timed out]" in client.call("execute_command", command="sleep 99", timeout=0.1, fails=True)
    assert client.call("execute_command", command="touch new").endswith("[checkpoint 1: added new]\n")
    assert client.sh(r"printf 'caf\351 \342\202\254\n'") == "caf\ufffd €\n"


def test_long_output_keeps_its_head_and_tail_and_the_rest_can_be_read(client):
    text = client.call("execute_command", command="seq -f €%g 20000")
    assert text.startswith("€1\n€2\n") and text.endswith("€20000\n[exit code 0]\n")
    pid = int(re.search(r"pid (\d+)", text)[1])
    assert read_on(client, "get_process_output", text, pid=pid) == "".join(f"€{n}\n" for n in range(1, 20001))
    assert client.call("get_process_output", pid=pid, tail=1) == "€20000\n[exit code 0]\n"
    one_line = client.sh("yes € | head -n 30001 | tr -d '\n'")
    assert "left out" in one_line and "\ufffd" not in one_line


def test_a_flood_costs_the_server_bounded_memory(client):
    text = client.sh("echo first; yes | head -c 200000000; echo last")
    assert text.startswith("first\n") and text.endswith("last\n")
    pid = int(re.search(r"pid (\d+)", text)[1])
    assert "of output not kept]" in client.call("get_process_output", pid=pid, offset=100_000_000)
    with open(f"/proc/{client.process.pid}/status") as status:
        assert int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) < 64 << 10


def test_a_background_process_is_read_awaited_and_killed(client):
    pid = client.background("echo one; echo two >&2; until [ -e go ]; do sleep 0.02; done; echo three; exit 4")
    wait_until(lambda: "two" in client.call("get_process_output", pid=pid))
    text = client.call("get_process_output", pid=pid, wait=True, timeout=0.05)
    assert text.endswith("[running]\n[newer output will start at offset 8]\n")
    client.sh("touch go")
    assert client.call("get_process_output", pid=str(pid), wait=True, offset=8) == "three\n[exit code 4]\n"
    assert "already" in client.call("kill_process", pid=pid)
    assert "pid 99" in client.call("kill_process", pid=99, fails=True)
    assert "pid 99" in client.call("get_process_output", pid=99, fails=True)

    pid = client.background("seq 3000000")
    text = client.call("get_process_output", pid=pid, wait=True)
    assert "of output not kept]" in text and text.endswith("3000000\n[exit code 0]\n") and len(text) < 21_000
    assert client.call("get_process_output", pid=pid, tail=2) == "2999999\n3000000\n[exit code 0]\n"


def test_what_a_command_leaves_running_has_a_pid(client):
    text = client.call("execute_command", command="(until [ -e go ]; do sleep 0.02; done; echo late; sleep 300) &")
    pid = int(re.search(r"still running, as pid (\d+)", text)[1])
    client.sh("touch go")
    wait_until(lambda: "late" in client.call("get_process_output", pid=pid))
    assert "Killed" in client.call("kill_process", pid=pid)
    assert "running" not in client.call("get_process_output", pid=pid)


def test_the_file_tools_and_the_shell_see_the_same_files_and_the_host_sees_none(box, client):
    box.write("host.txt", "host\n")
    before = snapshot(box.workspace)
    client.call("write_file", path="-r/a b.txt", content="é\0\n")
    assert client.sh("od -An -tx1 './-r/a b.txt'; echo shell >> host.txt; ln -s host.txt link") == " c3 a9 00 0a\n"
    assert client.call("read_file", path=str(box.workspace / "link")) == "host\nshell\n"
    assert "binary" in client.call("read_file", path="-r/a b.txt", fails=True)
    assert client.call("list_files").split("\n")[::2] == ["-r/", "link -> host.txt"]
    assert "-r/a b.txt" in client.call("list_files", recursive=True)
    assert "Is a directory" in client.call("read_file", path="-r", fails=True)
    assert snapshot(box.workspace) == before


def test_the_file_tools_reach_only_what_is_granted(box, connect):
    canary = write(box.root / "outside/canary", "canary\n")
    (box.workspace / "link").symlink_to(canary)
    granted = connect("--mount", canary.parent)
    assert granted.call("read_file", path="link") == "canary\n"
    assert "Read-only" in granted.call("write_file", path="link", content="", fails=True)
    assert "No such file" in connect().call("read_file", path="link", fails=True)


def test_a_long_file_is_read_in_parts(box, client):
    content = "".join(f"line {n}\n" for n in range(1, 9001))
    box.write("long", content)
    assert read_on(client, "read_file", client.call("read_file", path="long"), path="long") == content
    assert client.call("read_file", path="long", offset=8999, limit=1).startswith("line 8999\n[there is more")
    assert "ends before" in client.call("read_file", path="long", offset=9001)
    box.write("wide", "short\n" + "€" * 10_000 + "\nlast")
    first, note, _ = client.call("read_file", path="wide", offset=2).split("\n")
    column = int(re.search(r"offset 2 and column (\d+)", note)[1])
    assert first + client.call("read_file", path="wide", offset=2, column=column) == "€" * 10_000 + "\nlast"


def test_a_long_listing_is_read_in_parts(box, client):
    names = [f"{n:03}{'x' * 100}" for n in range(400)]
    box.write(".git/inner")
    for name in names:
        (box.workspace / name).mkdir()
    whole = read_on(client, "list_files", client.call("list_files", recursive=True), recursive=True)
    assert whole.split("/\n") == [".git", *names, ""]


def test_an_edit_changes_exactly_what_it_names_or_nothing(box, client):
    box.write("file", b"a \xff\r\nb\r\nc\r\nb\r\n", 0o755)
    edit = {"path": "file", "new_string": "bb"}
    assert "not in file" in client.call("edit_file", old_string="z", **edit, fails=True)
    assert "more than once" in client.call("edit_file", old_string="b", **edit, fails=True)
    assert "empty" in client.call("edit_file", old_string="", **edit, fails=True)
    assert box.json("diff")["changes"] == []
    assert "2 replacements" in client.call("edit_file", old_string="b", **edit, replace_all=True)
    client.call("edit_file", path="file", old_string="bb\nc", new_string="x\ny")
    box.remand("apply")
    assert snapshot(box.workspace)["file"][:2] == (0o100755, b"a \xff\r\nx\r\ny\r\nbb\r\n")


def test_edits_made_at_once_all_land(box, client):
    box.write("file", "".join(f"<{n}>" for n in range(8)))
    for n in range(8):
        client.begin_call("edit_file", path="file", old_string=f"<{n}>", new_string=str(n))
    for n in range(8):
        text_of(client.receive())
    assert client.call("read_file", path="file") == "01234567" and len(box.json("ls")) == 1


def test_the_model_reviews_and_rewinds(box, client):
    box.write("file", "old\n")
    client.sh("echo good > file")
    assert "checkpoint 1, called good" in client.call("checkpoint", name="good")
    pid = client.background("sleep 300")
    client.sh("seq 9000 > file; touch .envrc")
    assert "held" in client.call("diff", stat=True).lower()
    assert read_on(client, "diff", client.call("diff", all=True), all=True) == box.remand("diff", "--all").stdout
    assert "nowhere" in client.call("rewind", name="nowhere", fails=True)
    assert f"rewind to 2. Killed pid {pid}." in client.call("rewind", name="good")
    assert "-old\n+good\n" in client.call("diff")
    client.call("rewind", name=2)
    assert client.sh("wc -l < file") == "9000\n"
    client.call("write_file", path="file", content="mistake")
    client.call("rewind")
    assert client.sh("wc -l < file") == "9000\n" and (box.workspace / "file").read_text() == "old\n"
