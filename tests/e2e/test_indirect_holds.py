"""Changes that the host would run or obey although their names do not say so."""
import pytest
from review_helpers import flags, holds


@pytest.fixture
def repo(box):
    box.repository({"a": "a\n", "tools/check": "true\n"})
    return box


def test_holds_go_by_the_hosts_settings_as_they_are_now(repo):
    """A change set's word on the old settings may be stale or, in a bundle, forged."""
    assert holds(repo.task("git config user.name Other; echo run > tools/pre-commit")) == {}
    repo.host("git config core.hooksPath tools")
    assert holds(repo.json("diff")) == {"tools/pre-commit": {"git-hook"}}
    repo.remand("apply", status=3)
    assert not (repo.workspace / "tools/pre-commit").exists()


def test_a_work_trees_own_settings_count(repo):
    repo.host("git config extensions.worktreeConfig true; git config --worktree core.hooksPath tools")
    assert holds(repo.task("echo run > tools/pre-commit")) == {"tools/pre-commit": {"git-hook"}}


@pytest.mark.parametrize(
    "link, destination, rule",
    [
        (".claude/settings.json", "../tools/check", "agent-settings"),
        (".claude/skills/lint", "../../tools", "agent-settings"),
        (".husky/pre-commit", "../tools/check", "hook-manager"),
        ("mise.local.toml", "tools/check", "direnv"),
        (".claude/notes.md", "../tools/check", None),
    ],
)
@pytest.mark.parametrize("neighbour", ["plain", "café"])
def test_what_a_symlink_among_held_files_leads_to_is_held(repo, link, destination, rule, neighbour):
    repo.write(neighbour)
    (repo.workspace / link).parent.mkdir(parents=True, exist_ok=True)
    (repo.workspace / link).symlink_to(destination)
    assert holds(repo.task("echo run >> tools/check; echo b > a")) == ({"tools/check": {rule}} if rule else {})


@pytest.mark.parametrize(
    "script, is_flagged",
    [
        ("echo run > .envrc; git add .envrc; rm .envrc", True),
        ("echo other > a; git add a; echo a > a", True),
        ("echo other > a; git add a", False),
        ("echo other > a; git commit -qam second; echo more > a", False),
        ("git add -A", False),
    ],
)
def test_what_is_staged_and_not_shown_is_flagged(repo, script, is_flagged):
    """The caller's next `git commit` would take it."""
    repo.write("tools/check", "the caller's own edit\n")
    assert flags(repo.task(script)) == ({".git/index": {"staged"}} if is_flagged else {})


@pytest.mark.parametrize("header", ['[core ""]', "[core.]"])
def test_a_setting_that_git_would_read_no_more_is_held(repo, header):
    repo.host("printf '[core]\\nhooksPath = /dev/null\\n' > .git/config")
    result = repo.task(f"printf '{header}\\nhooksPath = /dev/null\\n' > .git/config; ! git config core.hooksPath")
    assert holds(result) == {".git/config": {"git-config"}}


@pytest.mark.parametrize(
    "script, path",
    [
        ("chmod 0 .git/hooks", ".git/hooks"),
        ("mkdir .git/rebase-merge; echo x/y > .git/rebase-merge/strategy", ".git/rebase-merge/strategy"),
        ("mkdir .git/sequencer; git config -f .git/sequencer/opts options.strategy x/y", ".git/sequencer/opts"),
        ("mkdir .git/rebase-merge; echo ort > .git/rebase-merge/strategy", None),
    ],
)
def test_other_ways_to_change_what_git_runs_are_held(repo, script, path):
    assert holds(repo.task(script)) == ({path: {"git-hook"}} if path else {})


@pytest.mark.parametrize("command", [["sh", "tools/check"], "sh tools/check; true"])
def test_a_script_that_a_host_command_names_is_held(repo, command):
    secret = {"name": "TOKEN", "from": {"env": "TOKEN"}, "deliver": "env", "revoke": command}
    manifest = {"workspace": repo.workspace, "secrets": [secret]}
    (repo.root / "tools").symlink_to(repo.workspace / "tools")
    result = repo.task("echo run >> tools/check; echo b > a", manifest=manifest, env={"TOKEN": "a-value"})
    assert holds(result) == {"tools/check": {"protect"}}


def test_allowing_a_rule_does_not_allow_a_folder_of_its_name(repo):
    repo.task("mkdir -p ci .github/workflows; echo on > .github/workflows/t.yml; echo run > ci/.envrc")
    repo.remand("apply", "--allow-held", "ci", status=3)
    assert (repo.workspace / ".github/workflows/t.yml").exists() and not (repo.workspace / "ci/.envrc").exists()
    repo.remand("apply", "--allow-held", "./ci")
    assert (repo.workspace / "ci/.envrc").exists()


@pytest.mark.parametrize(
    "setting, path, rule",
    [
        ("git config core.hooksPath hk; mkdir hk; ln -s ../tools/check hk/pre-commit", "tools/check", "git-hook"),
        ("ln -s pre-commit.sample .git/hooks/pre-commit", ".git/hooks/pre-commit.sample", "git-hook"),
        ("git config filter.f.clean \"sh 'a'\"", "a", "git-config"),
        ("git config --global core.hooksPath tools", "tools/check", "git-hook"),
        ("git config core.hooksPath '~/../work/tools'", "tools/check", "git-hook"),
    ],
)
def test_what_the_hosts_git_runs_is_held(repo, setting, path, rule):
    assert holds(repo.task(f"echo run >> {path}")) == {}
    repo.host(setting)
    assert holds(repo.json("diff")) == {path: {rule}}


@pytest.mark.parametrize("setting", ["git config core.hooksPath tools", "ln -s ../../tools/pre-commit .git/hooks"])
def test_the_hooks_of_a_repository_above_the_workspace_are_held(repo, setting):
    repo.write("tools/pre-commit", "true\n")
    inner = repo.workspace / "tools"
    assert holds(repo.task("echo run >> pre-commit", "-C", inner)) == {}
    repo.host(setting)
    assert holds(repo.json("diff", cwd=inner)) == {"pre-commit": {"git-hook"}}


def test_a_work_trees_own_settings_cannot_override_a_remote(repo):
    script = "git config extensions.worktreeConfig true; git config {} remote.origin.url https://other.test/r"
    assert holds(repo.task(script.format(""))) == {}
    assert holds(repo.task(script.format("--worktree"))) == {".git/config.worktree": {"git-config"}}


@pytest.mark.parametrize("answer, status, remote", [("y", 3, "other\n"), ("n", 0, "")])
def test_an_interactive_apply_asks_before_the_other_settings_land(repo, answer, status, remote):
    repo.task("git config core.pager run; git config branch.main.remote other")
    assert "only branch.main.remote?" in repo.remand("apply", "-i", input=answer + "\n", status=status).stderr
    assert repo.host("git config branch.main.remote || :; git config core.pager || :") == remote


UNASKED = {
    "direnv": "mise/config.toml .config/mise/conf.d/a.toml .mise/conf.d/a.toml mise.local.toml .miserc.toml",
    "hook-manager": "lefthook.toml .config/lefthook-local.jsonc prek.toml .config/hk.pkl .pre-commit-config.yml",
    "package-manager": ".pnpmfile.mjs bunfig.toml .yarnrc.yml .yarn/releases/y.cjs app/.cargo/config .mvn/jvm.config",
    "editor": ".zed/tasks.json .helix/config.toml rust-analyzer.toml",
    "agent-settings": ".gemini/.env .agents/skills/a/SKILL.md .github/mcp.json .github/copilot/settings.json .qwen/x",
    "shell-startup": ".venv/bin/activate .Rprofile",
}


def test_files_that_tools_run_unasked_are_held(box):
    box.write(".venv/bin/activate", "# activate\n")
    expected = {name: {rule} for rule, names in UNASKED.items() for name in names.split()}
    free = [
        "mise/main.py",
        "lefthook-guide.md",
        ".envrc.example",
        "new/bin/activate",
        "node_modules/a/bunfig.toml",
    ]
    script = f"for name in {' '.join([*expected, *free])}; do mkdir -p $(dirname $name); echo run >> $name; done"
    assert holds(box.task(script)) == expected


@pytest.mark.parametrize(
    "name, harmless, harmful, rule",
    [
        (".npmrc", "save-exact=true", "  script-shell = ./run", "package-manager"),
        ("pnpm-workspace.yaml", "packages: [a]", "pnpmfile: run.js", "package-manager"),
        ("rust-toolchain.toml", 'channel = "stable"', 'path = "/proc/self/cwd"', "direnv"),
        (".tool-versions", "nodejs 22.1.0", "nodejs path:tools", "direnv"),
        ("package.json", "not JSON", '{"simple-git-hooks": {"pre-commit": "run"}}', "hook-manager"),
    ],
)
def test_some_files_are_held_only_when_they_name_a_program(box, name, harmless, harmful, rule):
    result = box.task(f"mkdir a b; echo '{harmless}' > a/{name}; echo '{harmful}' > b/{name}")
    assert holds(result) == {f"b/{name}": {rule}}
