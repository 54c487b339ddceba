"""The workspace, the manifest and git's settings when the command line names none of them."""
import pytest
from review_helpers import git_state
from harness import kinds, write

pytest_plugins = ["git_fixtures"]


def test_a_subfolder_has_its_repository(repo):
    inner = repo.write("apps/web/page").parent
    result = repo.task("pwd; cat ../../a; echo new > page; git add -A; git commit -qm second", cwd=inner)
    assert (result["stdout"], kinds(result)) == (f"{inner}\na\n", {"apps/web/page": "modified"})
    assert repo.remand("replay", cwd=inner).returncode == 0
    repo.remand("apply", result["id"], cwd=inner)
    assert repo.host("git log -1 --format=%s") == "second\n"
    assert repo.probe("read ../../a", "-C", ".", cwd=inner) == "ENOENT"


def test_a_home_that_is_a_repository_is_not_the_workspace(box):
    box.host("git init -q ~")
    inner = write(box.home / "code/file").parent
    assert box.json("explain", cwd=inner)["manifest"]["workspace"]["path"] == str(inner)


def test_commands_start_where_cwd_says(repo):
    inner = repo.write("apps/web/page").parent
    assert (
        repo.inside("pwd", "--cwd", "apps/web") == repo.inside("pwd", "--cwd", "web", cwd=inner.parent) == f"{inner}\n"
    )
    assert "absent" in repo.task("true", "--cwd", "absent", status=125)["error"]["message"]
    repo.remand("start", "--key", "k", "--cwd", inner)
    assert repo.remand("exec", "k", "--", "pwd").stdout == f"{inner}\n"
    repo.remand("discard", "k")


def test_the_workspaces_manifest_counts_once_it_is_trusted(repo):
    inner = repo.write("apps/page").parent
    repo.write("remand.json", '{"env": {"set": {"A": "1"}}}')
    untrusted = repo.remand("run", "-c", "echo $A")
    assert untrusted.stdout == "\n" and "remand.json is not trusted" in untrusted.stderr
    repo.remand("trust", "remand.json")
    assert (repo.inside("echo $A", cwd=inner), repo.inside("echo $A", "-m", "none")) == ("1\n", "\n")
    assert "takes the place of" in repo.remand("run", "-m", "go", "--", "true").stderr
    assert "takes the place of" not in repo.remand("run", "-m", "go", "-m", "remand.json", "--", "true").stderr
    repo.write("remand.json", '{"env": {"set": {"A": "2"}}}')
    assert "changed since" in repo.task("true", status=125)["error"]["message"]


@pytest.mark.parametrize("move", ["mv", "cp -a"])
def test_a_project_that_has_moved_does_not_run_without_its_trusted_manifest(box, move):
    box.write("old/remand.json", '{"hide": ["private"]}')
    box.write("old/private", "mine")
    box.remand("trust", "old/remand.json")
    box.host(f"{move} old new")
    new = box.workspace / "new"
    assert "remand trust" in box.task("cat private", cwd=new, status=125)["error"]["message"]
    assert box.inside("cat private", "-m", "none", cwd=new) == "mine"
    box.remand("trust", "remand.json", cwd=new)
    assert box.inside("cat private 2> /dev/null || echo hidden", cwd=new) == "hidden\n"


def test_manifests_add_up_in_order(box):
    flags = box.manifest({"env": {"set": {"A": "1", "B": "1"}}}) + box.manifest({"env": {"set": {"B": "2"}}})
    assert box.inside("echo $A$B$GOTOOLCHAIN", *flags, "-m", "go") == "12local\n"


@pytest.mark.parametrize(
    "wrong, opposite", [({"mounts": [{"path": "/usr", "mode": "rw"}]}, "ro"), ({"unhide": []}, "hide")]
)
def test_a_hint_never_suggests_the_opposite(box, wrong, opposite):
    assert f'is "{opposite}"' not in box.task("true", manifest=wrong, status=125)["error"]["message"]
    assert 'is "hide"' in box.task("true", manifest={"hdie": []}, status=125)["error"]["message"]


@pytest.mark.parametrize(
    "condition",
    ["gitdir:work/", "gitdir/i:WORK/.git", "onbranch:topic/", "hasconfig:remote.*.url:https://git.example/**"],
)
def test_gits_settings_hold_through_every_kind_of_include(repo, condition):
    write(repo.home / "settings/work", "[user]\nemail = work@remand.test\n[include]\npath = more\n")
    write(repo.home / "settings/more", "[pull]\nrebase = true\n[http]\nextraHeader = Authorization: canary\n")
    repo.host(f"git config --global 'includeIf.{condition}.path' settings/work")
    ask = "git config user.email; git config pull.rebase || :"
    script = f"{ask}; git switch -qc topic/a; git remote add origin https://git.example/r; {ask}"
    inside = repo.inside(script + "; ! grep -r canary ~")
    assert inside == repo.host(script) and "work@" in inside


CLONES = {
    "reference": "git clone -q --reference ../up file://$PWD/../up .",
    "borrowed twice": "git clone -q --shared ../up ../middle; git clone -q --shared ../middle .",
    "local": "git clone -q ../up .",
    "worktree": "git -C ../up worktree add -q ../work",
    "worktree of a borrower": "git clone -q --shared ../up ../middle; git -C ../middle worktree add -q ../work",
    "submodule": "git init -q; git -c protocol.file.allow=always submodule -q add ../up part; git commit -qm part",
    "sparse": "git clone -q --sparse --filter=blob:none file://$PWD/../up .",
}


@pytest.mark.parametrize("clone", CLONES)
def test_git_sees_each_kind_of_clone_as_it_does_outside(box, clone):
    write(box.root / "up/deep/file", "text")
    box.host(
        "cd ../up; echo a > a; git init -q; git add -A; git commit -qm first; git config uploadpack.allowFilter true"
    )
    box.host(CLONES[clone])
    before = git_state(box)
    script = "git log --format=%s; git status --porcelain; git submodule status; git fsck 2>&1; git worktree prune -nv"
    assert box.inside(script) == box.host(script)
    box.task("git gc -q", "--apply")
    assert git_state(box) == before


@pytest.mark.boundary
def test_a_workspace_cannot_borrow_from_a_repository_that_it_does_not_know(repo):
    repo.host("git init -q ../private; cd ../private; echo canary > file; git add -A; git commit -qm private")
    repo.write(".git/objects/info/alternates", f"{repo.root}/private/.git/objects\n")
    script = "git cat-file --batch-all-objects --batch | grep -ac canary || :"
    assert (repo.inside(script), repo.inside(script, "--mount", repo.root / "private")) == ("0\n", "1\n")


def test_a_task_takes_a_dotenv_file_and_logs_no_value(box):
    flags = ["--env-file", write(box.root / "variables", 'A="a canary"\nB=1\n'), "--env", "B=2"]
    result = box.task("echo $A$B", *flags)
    assert result["stdout"] == "a canary2\n" and "canary" not in str(box.audit(result))


def test_a_line_for_the_shell_without_its_option_gets_a_hint(box):
    assert "after -c" in box.remand("run", "--", "echo hi", status=127).stderr
