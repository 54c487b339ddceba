"""remand-sh: a shell's stand-in."""
import shutil
import signal

import pytest
from harness import snapshot, wait_until, write
from tiers import ON_MICROVM

pytest_plugins = ["live_fixtures"]

APPLY = {"REMAND_APPLY": "1"}
SERVER = """
import http.server, os
os.chdir("site")
first = open("page")
server = http.server.HTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
server.serve_forever()
"""


@pytest.fixture
def sh(box, lives):
    def run(script, **options):
        return box.call("remand-sh", "-c", script, **options)

    run.lives = lives
    return run


@pytest.mark.parametrize("env", [{}, APPLY])
def test_it_behaves_as_sh_does(box, sh, env):
    box.write("script", "echo script $1")
    if ON_MICROVM:
        assert "under emulation" in box.call("remand-sh", "true").stderr
    for words in [
        ["-c", 'echo "$0|$1|$#"; echo error >&2; exit 3', "name", "a  b", ""],
        ["-ec", "false; echo unreached"],
        ["-e", "-c", "--", "tr a-z A-Z; pwd"],
        ["-c", ""],
        ["-c", "exit 125"],
        ["-c", "printf '\\377'"],
        ["-e", "script", "--json"],
        [],
    ]:
        ours, theirs = (box.call(p, *words, input="echo in\n", status=None, env=env) for p in ("remand-sh", "/bin/sh"))
        assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr), words
    assert len(box.json("ls")) == 1


def test_it_serves_as_a_prefix(box, sh):
    assert box.call("remand-sh", "[[ a == a ]] && echo {1,2}").stdout == "1 2\n"
    assert box.call("remand-sh", "echo {1,2}", env={"REMAND_SHELL": "dash"}).stdout == "{1,2}\n"
    assert box.call("remand-sh", "printf", "%s.", "a b", "$c").stdout == "a b.$c."


def test_changes_are_held_and_the_hosts_edits_are_seen(box, sh):
    box.write("source", "one\n")
    box.write("both", "old\n")
    sh("cat source > built; echo sandbox > both")
    box.host("for f in source both; do echo two > t; mv t $f; done")
    done = sh("cat source built both")
    assert done.stdout == "two\none\nsandbox\n" and "does not see the host's edit: both" in done.stderr
    assert not (box.workspace / "built").exists()
    box.remand("apply", "--only", "built")
    assert (box.workspace / "built").read_text() == "one\n"


@pytest.mark.parametrize("applies", ["0", "1"])
@pytest.mark.parametrize("save", ["echo {} > site/page", "echo {} > site/.t; mv site/.t site/page"])
def test_edit_run_edit_run_with_a_dev_server_alive(box, sh, applies, save):
    env = {"REMAND_APPLY": applies}
    box.write("server.py", SERVER)
    box.write("site/page", "zero\n")
    server = sh("python3 server.py > /tmp/log 2>&1 & echo $!", env=env).stdout.strip()
    wait_until(lambda: sh("curl -s 127.0.0.1:8000/page", env=env, status=None).stdout == "zero\n")
    for version in ("one", "two", "three"):
        box.host(save.format(version))
        done = sh(f"kill -0 {server} && cat site/page && curl -s 127.0.0.1:8000/page", env=env)
        assert (done.stdout, done.stderr) == (f"{version}\n" * 2, "")
        if applies == "1":
            sh("echo formatted >> site/page", env=env)
            assert (box.workspace / "site/page").read_text() == f"{version}\nformatted\n"


def test_an_apply_leaves_held_paths_out_and_can_be_undone(box, sh):
    box.write("file", "old\n")
    before = snapshot(box.workspace)
    assert ".envrc" in sh("echo new > file; touch .envrc", env=APPLY).stderr
    assert box.host("ls -A; cat file") == "file\nnew\n"
    sh("test -e .envrc", env=APPLY)
    sh("touch failed; exit 7", env=APPLY, status=7)
    assert (box.workspace / "failed").exists()
    box.remand("undo")
    box.remand("undo")
    assert snapshot(box.workspace) == before


def test_a_conflict_fails_the_command_and_keeps_the_hosts_edit(box, sh):
    box.write("file", "old\n")
    command = box.spawn("remand-sh", "-c", "echo sandbox > file; echo written; read go", env=APPLY, text=True)
    assert command.stdout.readline() == "written\n"
    box.write("file", "host\n")
    assert "conflict: file" in command.communicate("\n")[1] and command.returncode == 1
    assert (box.workspace / "file").read_text() == "host\n"
    box.remand("rewind", box.json("ls")[0]["id"])
    assert sh("cat file; touch after", env=APPLY).stdout == "host\n" and (box.workspace / "after").exists()


def test_commands_at_once_all_apply(box, sh):
    commands = [box.spawn("remand-sh", "-c", f"echo {n} > {n}", env=APPLY) for n in range(6)]
    assert [(command.communicate()[0], command.returncode) for command in commands] == [(b"", 0)] * 6
    assert box.host("cat *") == "0\n1\n2\n3\n4\n5\n" and len(box.json("ls")) == 1


def test_a_signal_reaches_the_command_and_nothing_is_applied(box, sh):
    command = box.spawn("remand-sh", "-c", "touch half; echo ready; sleep 300", env=APPLY)
    assert command.stdout.readline() == b"ready\n"
    command.send_signal(signal.SIGTERM)
    assert b"nothing was applied" in command.communicate()[1] and command.returncode == 128 + signal.SIGTERM
    assert not (box.workspace / "half").exists()


@pytest.mark.parametrize("env", [{}, {"REMAND_KEY": "k"}])
def test_a_subfolder_is_in_the_same_sandbox(box, sh, env):
    sh("touch top", env=env)
    box.write("a/b/file")
    assert sh("pwd; ls ../..", cwd=box.workspace / "a/b", env=env).stdout == f"{box.workspace}/a/b\na\ntop\n"


def test_a_workspace_that_the_manifest_names_has_one_sandbox(box, sh):
    env = {"REMAND_MANIFEST": box.manifest({"workspace": box.workspace})[1]}
    sh("touch made", cwd=box.write("a/file").parent, env=env)
    assert sh("ls a", env=env).stdout == "file\nmade\n"


def test_keys_owners_and_repositories_are_apart(box, sh):
    sh.lives(owner="bob")
    sh("touch mine")
    assert sh("ls", env={"REMAND_KEY": "k"}).stdout == sh("ls", env={"REMAND_OWNER": "bob"}).stdout == ""
    box.host("git init -q inner")
    assert sh("ls ..", cwd=box.workspace / "inner").stdout == "inner\n"
    assert sh("ls").stdout == "inner\nmine\n"


def test_the_manifest_decides_what_is_there(box, sh):
    canary = write(box.root / "outside/canary", "canary\n")
    granting = {"REMAND_MANIFEST": box.manifest({"mounts": [{"path": canary.parent}]})[1], "REMAND_KEY": "granted"}
    assert sh(f"cat {canary}", env=granting).stdout == "canary\n"
    assert "No such file" in sh(f"cat {canary}", status=1).stderr


def test_a_failure_to_sandbox_never_runs_the_command(box, sh):
    canary = box.root / "canary"
    sh("true")
    (box.root / "alone").mkdir()
    alone = shutil.copy(shutil.which("remand-sh"), box.root / "alone")
    no_namespaces = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "-"]
    for program, env, cause in [
        (["remand-sh"], {"REMAND_MANIFEST": box.root / "missing.json"}, "missing.json"),
        (["remand-sh"], {"REMAND_MANIFEST": box.manifest("{")[1]}, "not valid JSON"),
        (["remand-sh"], {"REMAND_MANIFEST": box.write("remand.json", "{}")}, "remand trust"),
        (["remand-sh"], {"REMAND_MANIFEST": "read-only"}, "remand start --update --key"),
        (["remand-sh"], {"REMAND_STATE_DIR": write(box.root / "file") / "state"}, "Not a directory"),
        (["remand-sh"], {"REMAND_APPLY": "maybe"}, "REMAND_APPLY"),
        ([alone], {"REMAND_KEY": "new"}, "alone/remand"),
        ([*no_namespaces, "remand-sh"], {"REMAND_KEY": "new"}, "namespace"),
    ]:
        done = box.call(*program, "-c", f"echo ran; touch {canary}", env=env, status=125)
        assert done.stderr.startswith("remand: ") and cause in done.stderr and done.stdout == ""
    assert not canary.exists()
