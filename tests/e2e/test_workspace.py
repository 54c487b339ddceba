"""What a workspace may be, and that git and renames work in it."""
import os

import pytest
from harness import PATIENCE, kinds, snapshot, write

FILES = {"src/deep/a.c": "int a;\n", "README": "read me\n"}
GIT_WORK = """
git status --porcelain
echo more >> README; git stash -q; git stash pop -q
git checkout -qb topic; git add -A; git commit -qm inside
git init -q nested; git fsck 2>&1 | grep -v '^dangling' || true
git log -1 --format='%an <%ae> %s'
"""


def clone(box):
    return box.workspace


def linked_worktree(box):
    box.host("git worktree add -q ../linked")
    return box.root / "linked"


def submodule(box):
    box.host("git init -q ../outer; cd ../outer; git -c protocol.file.allow=always submodule -q add ../work part")
    return box.root / "outer/part"


def behind_a_symlink(box):
    (box.root / "link").symlink_to("work")
    return box.root / "link"


def git_directory_behind_a_symlink(box):
    box.host("mv .git ../elsewhere.git; ln -s ../elsewhere.git .git")
    return box.workspace


def home_behind_a_symlink(box):
    box.home.rename(box.root / "real-home")
    box.home.symlink_to("real-home")
    return box.workspace.rename(box.home / "work")


def awkward_name(box):
    return box.workspace.rename(box.root / os.fsdecode(b"a:b,c=d\\ \n\"'$\xff"))


LAYOUTS = [clone, linked_worktree, submodule, behind_a_symlink, git_directory_behind_a_symlink]


@pytest.mark.parametrize("layout", LAYOUTS + [home_behind_a_symlink, awkward_name])
def test_git_works_and_the_host_stays_as_it_was(box, layout, snapshot_kind):
    box.repository(FILES)
    folder = layout(box)
    write(folder / "untracked")
    outside = box.host("git status --porcelain", cwd=folder)
    flags = box.manifest({"snapshot": snapshot_kind})

    def host_files():
        return {path: entry for path, entry in snapshot(box.root, times=True).items() if not path.startswith("state")}

    before = host_files()
    assert box.inside(GIT_WORK, *flags, cwd=folder) == outside + "Test <test@remand.test> inside\n"
    assert host_files() == before


def test_the_host_is_untouched_while_a_command_runs(box):
    box.repository(FILES)
    before = snapshot(box.workspace, times=True)
    flags = box.manifest({"hide": [".env"], "mounts": [{"path": box.workspace / "new/point", "source": box.home}]})
    with box.spawn("remand", "run", *flags, "-c", "rm -r src; echo ready; read line") as run:
        assert run.stdout.readline() == b"ready\n"
        assert snapshot(box.workspace, times=True) == before


def test_a_git_pointer_mounts_nothing_that_does_not_point_back(box):
    box.host("git init -q ../victim; cd ../victim; echo canary > secret; git add -A; git commit -qm secret")
    box.write(".git", f"gitdir: {box.root}/victim/.git\n")
    assert box.probe(f"read {box.root}/victim/.git/HEAD", "--mount", box.root / "victim/.git") == "ok"
    result = box.task(f"probe read {box.root}/victim/.git/HEAD")
    assert result["stdout"] == "ENOENT\n" and "does not point back" in result["warnings"][0]


def test_a_workspace_that_holds_the_home_must_be_declared(box):
    error = box.json("run", "-c", "true", cwd=box.home, status=125)["error"]["message"]
    assert "holds your home directory" in error and f'{{"workspace":"{box.home}"}}' in error
    assert not box.state.exists()
    assert box.probe("read .gitconfig", manifest={"workspace": box.home}) == "ok"


def test_the_state_directory_is_never_visible(box):
    env = {"REMAND_STATE_DIR": str(box.workspace / "state")}
    assert "state directory" in box.json("run", "-c", "true", env=env, status=125)["error"]["message"]
    box.task("true")
    assert box.state.stat().st_mode & 0o777 == 0o700
    assert box.probe(f"read {box.root}/home/.gitconfig", "--mount", box.root) == "ok"
    assert box.probe(f"read {box.state}", "--mount", box.root) == "ENOENT"


@pytest.mark.boundary
def test_an_existing_directory_can_be_renamed(box):
    box.repository(FILES)
    box.write("src/run", "#!/bin/sh\n", 0o755)
    listing = "find {} -printf '%P %m %s %T@\\n' | grep -v '^ \\|^deep ' | sort"
    assert box.inside("probe rename src lib; " + listing.format("lib")) == "ok\n" + box.host(listing.format("src"))


@pytest.mark.parametrize(
    "command", ["python3 -c \"import os; os.rename('src', 'lib')\"", "node -e \"fs.renameSync('src', 'lib')\""]
)
def test_runtimes_rename_directories(box, command):
    box.repository(FILES)
    assert kinds(box.task(command)) == {"lib/deep/a.c": "renamed"}


@pytest.mark.boundary
def test_renames_and_execs_survive_a_signal_storm(box):
    box.write("src/a")
    # Under an emulator, which is given more patience, the handler alone takes longer than the shorter interval.
    result = box.task(f"probe storm src {200 if PATIENCE <= 60 else 10_000}")
    assert (result["stdout"], result["changes"]) == ("ok\n", [])


def test_a_mount_below_the_workspace_is_served_by_a_copy(box):
    (box.workspace / "below").mkdir()
    host = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", box.workspace / "below", "sh", "-ec"]
    run = 'echo mounted > below/file; remand run "$@" -c "cat below/file; echo new > below/file"; cat below/file'
    done = box.call(*host, run, "sh")
    assert done.stdout == "mounted\nmounted\n" and "modified below/file" in done.stderr
    refused = box.call(*host, run, "sh", *box.manifest({"snapshot": "overlay"}), status=125)
    assert "another filesystem is mounted below it" in refused.stderr


def test_a_state_directory_that_overlayfs_rejects_is_served_by_a_copy(box):
    box.write("file", "host\n")
    for name in ("state", "upper", "scratch"):
        (box.root / name).mkdir()
    mount = "mount -t overlay -o userxattr,lowerdir=../home,upperdir=../upper,workdir=../scratch none ../state"
    run = "unshare --map-user=1000 --map-group=1000 remand run --json -c 'cat file; echo new > file'"
    output = box.call("unshare", "-rm", "sh", "-ec", f"{mount}; {run}").stdout
    assert '"snapshot":"copy"' in output and '"stdout":"host\\n"' in output and '"kind":"modified"' in output


def test_a_file_beside_a_mount_point_survives_the_host_making_its_folder(box):
    (box.root / "data").mkdir()
    manifest = box.manifest({"mounts": [{"path": box.workspace / "build/data", "source": box.root / "data"}]})
    with box.spawn("remand", "run", *manifest, "-c", "touch build/out; echo ready; read line") as run:
        assert run.stdout.readline() == b"ready\n"
        (box.workspace / "build").mkdir(0o755)
        run.communicate(b"\n")
    assert kinds(box.json("diff")) == {"build/out": "added"}


def test_two_workspaces_cannot_pass_the_folder_above_off_as_a_repository(box):
    login = write(box.root / "tool/login", "canary")
    own = write(box.root / "tool/worktrees/a/.git", "gitdir: ../b\n").parent
    write(own.parent / "b/commondir", "../..\n")
    write(own.parent / "b/gitdir", "../a/.git\n")
    assert box.inside(f"cat {login} || :", cwd=own) == ""
    box.host(f"git init -q --bare {login.parent}")
    assert box.inside(f"cat {login}", cwd=own) == "canary"


@pytest.mark.parametrize("snapshot, flags", [("overlay", "--no-hardlinks"), ("copy", "")])
def test_a_repository_can_be_cloned_within_the_workspace(box, snapshot, flags):
    box.repository({"a": "a\n"})
    assert box.inside(f"git clone -q {flags} . copy; cat copy/a", manifest={"snapshot": snapshot}) == "a\n"
