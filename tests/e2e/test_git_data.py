"""Git's own data lands without a diff of its files, so the review must say what it does."""
import pytest
from review_helpers import flags

WORKFLOW = ".github/workflows/t.yml"
RESTORE = f"git update-index --cacheinfo 100644,$(git rev-parse HEAD~:{WORKFLOW}),{WORKFLOW}"


@pytest.fixture(params=["loose", "packed"])
def repo(box, request):
    box.repository({WORKFLOW: "old\n" * 99, "deep/keep": "keep\n", "a": "a\n"})
    box.host(f"echo new >> {WORKFLOW}; git commit -qam second")
    if request.param == "packed":
        box.host("git repack -adq; git pack-refs --all")
    return box


def rules(result):
    return set().union(*flags(result).values())


def unshown(box):
    commits = box.json("diff")["repositories"][0]["commits"]
    return {file["path"]: file["deleted"] for made in commits for file in made["files"] if not file["in_working_tree"]}


def test_a_commit_that_deletes_or_restores_out_of_sight_is_named(repo):
    assert rules(repo.task("git mv deep moved; git rm -q a; git commit -qm open")) == set() and unshown(repo) == {}
    assert rules(repo.task(f"{RESTORE}; git rm -q --cached deep/keep; git commit -qm typo")) == {"committed"}
    assert unshown(repo) == {WORKFLOW: False, "deep/keep": True}
    assert "deep/keep: deleted by the commit, though the working tree has it" in repo.remand("diff").stdout


def test_a_merge_answers_only_for_what_neither_parent_has(repo):
    repo.host("git switch -qc side HEAD~; echo side > a; git commit -qam side; git switch -q main")
    assert rules(repo.task("git merge -q side")) == set() and unshown(repo) == {}
    repo.task("git merge -q --no-commit side; git rm -q --cached deep/keep; git commit -qm merged")
    assert unshown(repo) == {"deep/keep": True}


def test_what_is_staged_out_of_sight_is_flagged(repo):
    for script in ("git rm -q a", "git mv a b", "git reset -q HEAD~"):
        assert rules(repo.task(script)) == set(), script
    for script in (RESTORE, "git rm -q --cached a", "git update-index --split-index"):
        assert flags(repo.task(script)) == {".git/index": {"staged"}}, script


def test_lost_objects_and_unchecked_caches_are_flagged(repo):
    assert rules(repo.task("echo b > a; git commit -qam third; git repack -adq")) == set()
    assert rules(repo.task("find .git/objects -type f -delete")) == {"git-deleted"}
    for script in ("git commit-graph write --reachable", "git repack -adq; git multi-pack-index write"):
        assert rules(repo.task(script)) == {"git-unread"}, script


def test_an_edit_of_the_excludes_is_shown(repo):
    repo.task("echo planted >> .git/info/exclude")
    assert "+planted" in repo.remand("diff").stdout


def test_a_bundle_cannot_pass_its_commits_off_as_old(repo):
    receiver = repo.root / "receiver"
    repo.host(f"cp -a . {receiver}; git switch -qc side; echo run > .envrc; git add .; git commit -qm hidden")
    repo.host("git switch -q main")
    result = repo.task("chmod 644 .git/objects/??/*; git update-ref refs/heads/main side")
    assert rules(result) == set()
    repo.remand("export", "-o", repo.root / "bundle")
    there = {"cwd": receiver, "env": {"REMAND_STATE_DIR": str(repo.root / "other-state")}}
    repo.remand("import", repo.root / "bundle", **there)
    imported = repo.json("diff", **there)
    assert [made["message"] for made in imported["repositories"][0]["commits"]] == ["hidden"]
    assert rules(imported) == {"committed"}
