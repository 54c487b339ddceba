"""A path that the sandbox has not changed is the host's present one, with no refresh."""
import json
import os

import pytest
from harness import snapshot, wait_until

pytest_plugins = ["live_fixtures"]

LIST = r"find . -printf '%p %y %m %l\n' -type f -exec cat {} \; | sort; test -x run && echo may run; true"
TREE = "mkdir -p d/e; echo a > a; echo b > d/b; echo c > d/e/c; echo run > run; ln -s a link"
HOST_EDITS = {
    "in place": "echo more >> a",
    "saved by rename": "echo new > a.new; mv a.new a",
    "size and time kept": "touch -r a ../time; echo z > a; touch -r ../time a",
    "a name that was absent": "echo new > absent; mkdir -p gone/deep; echo new > gone/deep/f",
    "deleted": "rm a link; rm -r d/e",
    "renamed": "mv a z; mv d y",
    "folders swapped": "mv d/e e; mv d e/d; mv e d",
    "a folder made anew": "rm -r d; mkdir d; echo new > d/new",
    "another type": "rm -r a d link; mkdir a; echo d > d; echo link > link",
    "modes": "chmod 755 run; chmod 700 d .",
    "many": "mkdir many; cd many; seq 300 | split -l 1",
}
# The folders and events that it has heard of are printed as they come.
WATCHER = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
watches = libc.inotify_init()
folders = {libc.inotify_add_watch(watches, path.encode(), 0x3CE): path for path in sys.argv[1:]}
names = {2: "modify", 4: "attrib", 8: "close", 0x40: "from", 0x80: "to", 0x100: "create", 0x200: "delete"}
print("ready", flush=True)
while events := os.read(watches, 65536):
    while events:
        watch, mask, _, length = struct.unpack("iIII", events[:16])
        name = events[16 : 16 + length].rstrip(bytes(1)).decode()
        print(names.get(mask & 0xFFF), os.path.normpath(f"{folders[watch]}/{name}"), flush=True)
        events = events[16 + length :]
"""
# Runs a command for which the user's inotify instances, or all but one of the watches, are used up.
SHORT_OF = (
    'echo $1 > /proc/sys/user/max_inotify_$0; ids="--map-user=$2 --map-group=$3"; shift 3; exec unshare $ids "$@"'
)


def start_short_of(box, live, what, *flags):
    limits = [what, "1" if what == "watches" else "0", str(os.getuid()), str(os.getgid())]
    started = box.call(
        "unshare", "-r", "sh", "-ec", SHORT_OF, *limits, "remand", "start", "--json", *live.naming, *flags
    )
    live.started = json.loads(started.stdout)


@pytest.mark.parametrize("delay_ms", range(20, 200, 30))
def test_a_folder_that_the_host_moves_while_it_is_followed_is_no_change(box, live, delay_ms):
    supervisor = live.start()["supervisor"]
    live.sh(TREE, "--apply")
    live.background("exec 4<d/b; echo > /tmp/open; exec sleep 300")
    live.sh("until [ -e /tmp/open ]; do sleep .01; done")
    [tracker] = box.host(f"pgrep -P {supervisor} -x remand-tracker").split()
    slowed = ["-o", "/dev/null", "-e", "inject=openat2,fsetxattr,mkdirat,fchmod:delay_exit=1500"]
    with box.spawn("strace", "-p", tracker, *slowed) as tracer:
        assert b"attached" in tracer.stderr.readline()
        box.host(f"mv d/e e; mv d e/d; sleep {delay_ms / 1000}; mv e d")
        shown = live.sh(LIST)
        tracer.terminate()
    assert shown == box.host(LIST) and live.changes() == {}


def watch(live, *folders):
    pid = str(live.json("exec", "--background", "--", "python3", "-Sc", WATCHER, *folders)["pid"])
    wait_until(lambda: "ready" in live.remand("output", pid).stdout)
    return lambda: live.remand("output", pid).stdout.splitlines()[1:]


@pytest.mark.parametrize("edit", HOST_EDITS.values(), ids=HOST_EDITS)
@pytest.mark.parametrize("state", ["looked up", "in use", "applied", "copied", "no instance", "no watch"])
def test_the_next_command_sees_what_the_host_has(box, live, edit, state):
    if state != "applied":
        box.host(TREE)
    if state.startswith("no "):
        start_short_of(box, live, "watches" if "watch" in state else "instances")
    else:
        live.start(manifest={"snapshot": "copy" if state == "copied" else "overlay"})
    if state == "applied":
        live.sh(TREE, "--apply")
    live.sh(f"{LIST}; ls absent gone 2>&1 || true")
    if state != "looked up":
        live.background("exec 3<a 4<d/b 5<run; echo > /tmp/open; exec sleep 300")
        live.sh("until [ -e /tmp/open ]; do sleep .01; done")
    if state != "looked up" and "rm -r" in edit and "mkdir d" in edit:
        edit = edit.replace("rm -r d", "mv d ../old")
    if state != "looked up":
        edit = edit.replace("rm -r a d link", "rm a link; mv d ../old")
    box.host(edit)
    assert live.sh(LIST, *(["--refresh"] if state == "copied" else [])) == box.host(LIST)
    assert live.changes() == {}


@pytest.mark.boundary
@pytest.mark.parametrize(
    "edit, event",
    [
        ("echo more >> d/b", "modify d/b"),
        ("echo new > d/b.new; mv d/b.new d/b", "close d/b"),
        ("echo new > d/new", "create d/new"),
        ("mkdir -p d/new/deep; echo new > d/new/deep/f", "create d/new"),
        ("rm d/b", "delete d/b"),
        ("rm -r d/e", "delete d/e"),
        ("chmod 600 d/b", "attrib d/b"),
    ],
)
def test_a_watcher_inside_hears_what_one_outside_does(box, live, edit, event):
    box.host(TREE)
    live.start()
    outside = box.spawn("python3", "-Sc", WATCHER, "d", text=True)
    outside.stdout.readline()
    heard = watch(live, "d")
    box.host(edit)
    assert event.replace("d/b", "d/b.new" if "mv" in edit else "d/b") + "\n" in iter(outside.stdout.readline, "")
    outside.kill()
    outside.communicate()
    wait_until(lambda: event in heard())
    assert live.sh(LIST) == box.host(LIST) and live.changes() == {}


@pytest.mark.parametrize("delay_ms", [0, 8])
def test_a_watcher_hears_of_folders_that_take_several_turns_to_walk(box, live, delay_ms):
    box.host(TREE)
    supervisor = live.start()["supervisor"]
    heard = watch(live, "d")
    [tracker] = box.host(f"pgrep -P {supervisor} -x remand-tracker").split()
    slowed = ["-o", "/dev/null", "-e", "inject=inotify_add_watch:delay_exit=20000"]
    with box.spawn("strace", "-p", tracker, *slowed) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            box.host(f"mkdir d/new; sleep {delay_ms / 1000}; mkdir -p d/new/a/b/c; echo new > d/new/a/b/c/f")
            wait_until(lambda: "create d/new" in heard())
        finally:
            tracer.terminate()


@pytest.mark.parametrize("removal", ["rm -r d/e", "mv d/e ../away"])
def test_node_hears_of_a_file_and_a_folder_that_it_watches_by_themselves(box, live, removal):
    box.host(TREE)
    live.start()
    paths = ["d/b", "d/e", "d/e/c"]
    script = f"for (const path of {paths}) require('fs').watch(path, () => console.log(path)); console.log('ready')"
    pid = str(live.json("exec", "--background", "--", "node", "-e", script)["pid"])
    wait_until(lambda: "ready" in live.remand("output", pid).stdout)
    box.host(f"echo x > new; mv new d/b; {removal}")
    wait_until(lambda: set(live.remand("output", pid).stdout.split()) == {"ready", *paths})
    assert live.sh(LIST) == box.host(LIST) and live.changes() == {}


@pytest.mark.parametrize("is_copied_up", [False, True])
def test_a_watched_folder_that_the_host_renames_can_be_entered_by_its_new_name(box, live, is_copied_up):
    box.host(TREE)
    live.start()
    heard = watch(live, ".", "d", "d/e")
    if is_copied_up:
        box.host("echo more >> d/e/c")
        wait_until(lambda: "modify d/e/c" in heard())
    box.host("mv d y")
    assert live.sh(LIST) == box.host(LIST)
    box.host("echo again >> y/e/c; echo new > y/new")
    assert live.sh(LIST) == box.host(LIST) and live.changes() == {}


@pytest.mark.parametrize("edit", ["echo new > new; echo new > d/new", "rm a d/b", "mkdir new d/new", "rm -r d/e"])
def test_a_folder_that_a_process_has_open_is_listed_as_the_host_has_it(box, live, edit):
    box.host(TREE)
    live.start()
    live.sh("touch own d/own", "--apply")
    hold = "held = [os.scandir(path) for path in '.d']; [next(listing) for listing in held]"
    live.background(f"exec python3 -Sc \"import os, time; {hold}; open('/tmp/in', 'w'); time.sleep(300)\"")
    live.sh(f"until [ -e /tmp/in ]; do sleep .01; done; {LIST}")
    box.host(edit)
    assert live.sh(LIST) == box.host(LIST) and live.changes() == {}


def test_a_folder_that_is_made_anew_under_a_process_is_named_and_mends_when_that_leaves(box, live):
    box.host(TREE)
    live.start()
    pid = live.background("cd d; echo > /tmp/in; exec sleep 300")
    live.sh("until [ -e /tmp/in ]; do sleep .01; done; cat d/b")
    box.host("rm -r d; mkdir d; echo new > d/new")
    result = live.run("cat d/new; test ! -e d/b")
    assert result["stdout"] == "new\n" and "the host has deleted d " in result["notices"][0]
    live.remand("kill", pid)
    assert live.sh(LIST) == box.host(LIST) and live.changes() == {}


@pytest.mark.parametrize("mode", ["cow", "ro"])
def test_a_running_task_sees_the_hosts_edit(box, mode):
    box.write("a", "one\n")
    flags = box.manifest({"workspace": {"path": box.workspace, "mode": mode}})
    task = box.spawn("remand", "run", "--json", *flags, "-c", "until grep -q two a; do sleep .02; done")
    wait_until(lambda: [sandbox for sandbox in box.json("ls") if sandbox["status"] == "running"])
    box.host("sleep .1; echo two > new; mv new a")
    assert json.loads(task.communicate()[0])["changes"] == []


@pytest.mark.parametrize("how", ["sed -i 39s/$/host/ long", "sed 39s/$/host/ long > ../new; cat ../new > long"])
def test_edits_of_other_lines_are_merged_inside_too(box, live, snapshot_kind, how):
    box.host("seq 40 > long")
    live.start(manifest={"snapshot": snapshot_kind})
    live.sh("sed -i 2s/$/inside/ long")
    box.host(how)
    assert live.sh("grep [a-z] long", "--refresh") == "2inside\n39host\n"
    assert [line for line in live.remand("diff").stdout.splitlines() if line.startswith(("+2", "+3"))] == ["+2inside"]
    live.remand("apply")
    assert box.host("grep [a-z] long") == "2inside\n39host\n"


def test_the_base_of_a_copy_is_kept_when_the_host_edits_first(box, live):
    box.host("seq 40 > long")
    live.start(manifest={"snapshot": "copy"})
    box.host("sed -i 39s/$/host/ long")
    live.sh("sed -i 2s/$/inside/ long")
    live.remand("apply")
    assert box.host("grep [a-z] long") == "2inside\n39host\n"


def test_an_edit_of_the_same_line_is_named_and_blocks_no_other_file(box, live):
    box.host(TREE)
    live.start()
    live.sh("echo inside > a")
    box.host("echo host > a; echo host > d/b")
    assert live.json("refresh")["kept"] == ["a"] and live.sh("cat a d/b") == "inside\nhost\n"
    live.sh("echo host > a")
    assert live.json("refresh")["kept"] == [] and live.changes() == {}


def test_a_file_that_is_open_inside_keeps_every_line(box, live):
    box.write("log", "first\nsecond\nthird\n")
    live.start()
    pid = live.background("exec >> log; while read line; do echo $line; done")
    live.remand("input", pid, input="one\n")
    live.sh("until grep -q one log; do sleep .01; done", "--apply")
    box.host("sed -i s/first/host/ log")
    assert live.json("refresh")["kept"] == ["log"]
    live.remand("input", pid, "--close", input="two\n")
    live.remand("output", pid, "--wait")
    assert live.sh("cat log") == "host\nsecond\nthird\none\ntwo\n"


def test_the_hosts_log_of_a_database_is_not_shown_beside_the_sandboxs_own_version(box, live):
    box.write("app.db", "old")
    live.start()
    live.sh("echo new > app.db")
    box.write("app.db-wal", "the host's")
    assert live.sh("ls") == "app.db\n" and live.changes() == {"app.db": "modified"}


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_folder_that_was_made_inside_and_applied_follows_the_host(box, live, is_busy):
    live.start()
    live.sh("mkdir -p new/sub; echo a > new/a; echo b > new/sub/b")
    if is_busy:
        live.background("cd new/sub; echo > /tmp/in; exec sleep 300")
        live.sh("until [ -e /tmp/in ]; do sleep .01; done")
    live.remand("apply")
    box.host("echo c > new/sub/c; mkdir -p new/x/y; echo z > new/x/y/z; echo more >> new/sub/b")
    assert live.sh(LIST) == box.host(LIST)
    live.sh("rm new/a")
    box.host("mv new/x new/moved")
    assert live.sh("ls new") == "moved\nsub\n" and live.changes() == {"new/a": "deleted"}


def test_a_folder_that_the_host_deletes_stays_for_what_the_sandbox_put_there(box, live):
    box.host(TREE)
    live.start()
    live.sh("echo own > d/own")
    box.host("rm -r d")
    assert live.sh("find d") == "d\nd/own\n"
    assert [conflict["path"] for conflict in live.json("apply", status=1)["conflicts"]] == ["d/own"]
    live.remand("apply", "--keep-sandbox", "d")
    assert box.host("find d") == "d\nd/own\n"


def test_following_writes_nothing_through_another_mount(box, live):
    shared = box.root / "shared"
    box.host(f"mkdir -p d/mounted {shared}; echo kept > {shared}/canary; echo b > d/b")
    before = snapshot(shared, times=True)
    live.start(manifest={"mounts": [{"source": shared, "path": box.workspace / "d/mounted", "mode": "write-through"}]})
    live.sh("cat d/b d/mounted/canary")
    box.host("echo host > d/mounted/canary; mv d ../away")
    assert live.sh("ls d; cat d/mounted/canary") == "mounted\nkept\n" and snapshot(shared, times=True) == before


def test_an_idle_sandbox_gives_its_watches_back_and_still_follows(box, live):
    box.host(TREE)
    supervisor = live.start()["supervisor"]
    live.sh(LIST)
    children = f"/proc/{supervisor}/task/{supervisor}/children"
    count = lambda: len(open(children).read().split())  # noqa: E731
    watching = count()
    wait_until(lambda: count() < watching)
    box.host("; ".join(HOST_EDITS[name] for name in ("saved by rename", "modes", "renamed")))
    assert live.sh(LIST) == box.host(LIST)
