"""What is held, what is flagged, what is folded, and that everyday work is none of the first."""
import json
import os

import pytest
from harness import snapshot, write
from review_helpers import assert_sound, flags, holds, subjects

HELD = {
    ".envrc": "direnv",
    "a/b/c/.envrc": "direnv",
    "upper/.ENVRC": "direnv",
    ".vscode/tasks.json": "editor",
    "apps/web/.vscode/settings.json": "editor",
    ".claude/settings.local.json": "agent-settings",
    "lib/.mcp.json": "agent-settings",
    ".github/workflows/test.yml": "ci",
    ".gitlab-ci.yml": "ci",
    ".husky/pre-commit": "hook-manager",
    ".git/hooks/post-checkout": "git-hook",
    ".git/modules/sub/hooks/pre-push": "git-hook",
    "nested/.git/hooks/pre-commit": "git-hook",
    "pointer/.git": "git-pointer",
    ".git/objects/info/alternates": "git-pointer",
    "deploy/prod/values.yaml": "protect",
    "node_modules/pad/.envrc": "direnv",
}
FREE = ["node_modules/pad/.github/workflows/ci.yml", "node_modules/pad/.vscode/tasks.json", "docs/envrc", "deployed/a"]
# In two parts, so that no scanner takes this file for a leak.
KEY = "AKIA" + "0" * 16


def making(paths):
    return "".join(f"mkdir -p ./{os.path.dirname(path)}; echo '#' > {path}\n" for path in paths)


def test_what_the_host_would_run_is_held_until_it_is_allowed(box):
    box.repository({"first": "a"})
    result = box.task(making([*HELD, *FREE]), manifest={"protect": ["deploy/**"]})
    found = holds(result)
    assert {path: found.get(path) for path in HELD} == {path: {rule} for path, rule in HELD.items()}
    assert not set(FREE) & set(found)

    def present():
        return {path for path in [*HELD, *FREE] if (box.workspace / path).exists()}

    assert "held: .envrc [direnv] the shell runs this" in box.remand("apply", status=3).stderr
    assert present() == set(FREE)
    box.remand("apply", "--allow-held", "ci", "--allow-held", "a/b/c/.envrc", status=3)
    assert present() == {*FREE, ".github/workflows/test.yml", ".gitlab-ci.yml", "a/b/c/.envrc"}
    box.remand("apply", "--allow-held", ".")
    assert present() == {*HELD, *FREE}


def test_links_out_setuid_bits_and_special_files(box):
    box.write("sub/a", "a")
    script = "ln -s ../x out; ln -s sub/a in; ln -s .. sub/up; ln -s sub/up/.. twice; cp sub/a s; chmod u+s s; mkfifo f"
    assert holds(box.task(script)) == {
        "out": {"symlink-out"},
        "twice": {"symlink-out"},
        "s": {"setuid"},
        "f": {"special-file"},
    }
    assert [held["path"] for held in box.json("apply", "--allow-held", ".", status=3)["held"]] == ["f"]
    assert sorted(os.listdir(box.workspace)) == ["in", "out", "s", "sub", "twice"]


@pytest.mark.parametrize(
    "host, inside, path, rule",
    [
        ("", "mkdir x; echo > x/tasks.json; ln -s x .vscode", ".vscode", "editor"),
        ("echo a > env; ln -s env .envrc", "echo b > env", "env", "direnv"),
        ("echo a > plain", "mv plain .envrc", ".envrc", "direnv"),
        ("git config core.hooksPath tools", "mkdir tools; echo > tools/pre-push", "tools/pre-push", "git-hook"),
        ("echo > check; ln -s ../../check .git/hooks/pre-push", "echo b > check", "check", "git-hook"),
        ("git config include.path ../shared", "echo '[a]' > shared", "shared", "git-config"),
        ("echo > .git/hooks/pre-push", "rm .git/hooks/pre-push", ".git/hooks/pre-push", "git-hook"),
        ("", "git init -q --bare docs", "docs/config", "bare-repository"),
        ("", "git init -q sub; git -C sub config core.fsmonitor x", "sub/.git/config", "git-config"),
    ],
)
def test_a_path_that_takes_effect_under_another_name_is_held(box, host, inside, path, rule):
    box.host(f"git init -q; {host}")
    before = snapshot(box.workspace).get(path)
    assert rule in holds(box.task(inside))[path]
    box.remand("apply", status=3)
    if rule == "git-config" and path.endswith("config"):
        assert "fsmonitor" not in (box.workspace / path).read_text()
    else:
        assert snapshot(box.workspace).get(path) == before


def test_the_manifest_and_the_rules_in_use_are_held(box):
    box.write("conf/task.json", '{"extends": ["./base.json"]}')
    box.write("conf/base.json", "{}")
    box.env["REMAND_REVIEW_RULES"] = str(box.write("conf/rules.json", '{"version": 1}'))
    box.remand("trust", "conf/task.json")
    box.remand("trust", "conf/base.json")
    result = box.task("for n in task base rules other; do echo >> conf/$n.json; done", "-m", "conf/task.json")
    assert holds(result) == {f"conf/{name}.json": {"manifest"} for name in ("task", "base", "rules")}


def test_each_flag_and_its_innocent_twin(box):
    test = "def test_a():\n    x = 1\n    assert x\n"
    for name in ("gone", "gutted", "skipped", "grown", "moved"):
        box.write(f"tests/test_{name}.py", test + f"# {name}\n")
    box.write("old.sh", "a", 0o755)
    for name in ("scripts", "needs", "version"):
        box.write(f"{name}/package.json", '{"version": "1"}')
    result = box.task(
        f"""echo b >> old.sh; echo new > new.sh; chmod +x new.sh; printf 'a\\0' > blob
        echo '{{"scripts": {{"postinstall": "x"}}}}' > scripts/package.json
        echo '{{"dependencies": {{"pad": "1"}}}}' > needs/package.json
        echo '{{"version": "2"}}' > version/package.json; echo pad > requirements.txt
        echo {KEY} > key; echo AKIA > nokey; printf 'a\\342\\200\\256b' > bidi; echo 'naïve 👩‍💻' > accents
        cd tests; rm test_gone.py; sed -i /assert/d test_gutted.py; sed -i '1i@pytest.mark.skip' test_skipped.py
        echo '    assert not 0' >> test_grown.py; mv test_moved.py test_renamed.py"""
    )
    assert holds(result) == {} and flags(result) == {
        "new.sh": {"executable"},
        "blob": {"binary"},
        "scripts/package.json": {"install-script"},
        "needs/package.json": {"dependency"},
        "requirements.txt": {"dependency"},
        "key": {"credential"},
        "bidi": {"invisible"},
        "tests/test_gone.py": {"deleted-test"},
        "tests/test_gutted.py": {"removed-assertion"},
        "tests/test_skipped.py": {"skipped-test"},
    }
    box.remand("apply")


@pytest.mark.parametrize("count, expected", [(19, []), (20, [{"mass-deletion"}])])
def test_mass_deletion(box, count, expected):
    for number in range(count):
        box.write(f"src/{number}", str(number))
    assert list(flags(box.task("rm -r src")).values()) == expected


@pytest.mark.parametrize("then", ["", "git gc -q"])
def test_a_credential_that_the_next_commit_removes_is_still_flagged(box, then):
    box.repository({"a": "a"})
    box.task(f"echo {KEY} > k; git add k; git commit -qm add; git rm -q k; git commit -qm remove; {then}")
    shown = box.remand("diff", "--fail-on", "flagged", status=1).stdout
    assert "flag [credential] commit " in shown and " has k: " in shown


def test_the_users_rules_add_to_the_shipped_ones(box):
    rule = {"id": "drop", "then": "hold", "reason": "data is lost", "paths": ["*.sql"], "adds": ["DROP +TABLE"]}
    box.task("echo 'DROP  TABLE a' | tee a.sql > a.txt; echo SELECT > b.sql; echo > .envrc")
    assert holds(box.json("diff")) == {".envrc": {"direnv"}}
    rules = write(box.home / ".config/remand/review.json", json.dumps({"version": 1, "rules": [rule]}))
    assert holds(box.json("diff")) == {".envrc": {"direnv"}, "a.sql": {"drop"}}

    write(rules, json.dumps({"version": 1, "rules": [{**rule, "path": "a"}]}))
    error = box.json("apply", status=125)["error"]
    assert error["code"] == "invalid_rules" and "review.json:1:" in error["message"] and '"paths"' in error["message"]
    assert holds(box.task("echo > b")) == {"b": {"invalid-rules"}} and os.listdir(box.workspace) == []


def test_risky_things_come_first_and_commits_are_commits(box):
    box.repository({"a": "a\n"})
    box.task("echo b >> a; git commit -qam 'Add b'; echo > m; chmod +x m; mkdir z; echo > z/.envrc")
    shown = box.remand("diff").stdout
    places = [shown.index(text) for text in ("z/.envrc", "added     m", "Add b", "modified  a")]
    assert places == sorted(places) and "refs/heads/main: " in shown and ".git/objects" not in shown
    assert ".git/objects" in box.remand("diff", "--all").stdout


def test_folds_hide_no_hold_and_no_flag_and_are_not_the_workloads_to_choose(box):
    box.repository({".gitignore": "out/\n", "src/a": "a\n"})
    box.write("out/tracked", "a\n")
    box.host("git add -f out/tracked")
    script = making(["out/x", "out/y/.envrc", "src/new", "fresh/new", "node_modules/@a/b/x", "node_modules/c/x"])
    script += f"""echo b | tee -a src/a >> out/tracked; chmod +x node_modules/@a/b/x; echo {KEY} > node_modules/c/x
        printf 'src/\\nfresh/\\n' | tee -a .gitignore >> .git/info/exclude; echo '*' > fresh/.gitignore
        echo '* -diff linguist-generated' > .gitattributes"""
    box.task(script)
    shown = box.remand("diff").stdout
    assert "folded    out/ (ignored: 1 added)" in shown and "folded    node_modules/ (generated: 2 added)" in shown
    assert "flag @a/b: 1 executable" in shown and "flag c: 1 credential" in shown
    assert all(f"  {path}" in shown for path in ("out/y/.envrc", "out/tracked", "src/new", "src/a", "fresh/new"))
    assert shown.count("\n+b\n") == 2 and "out/x" not in shown


def test_npm_install_applies_without_noise(box):
    package = box.root / "package"
    write(package / "package.json", '{"name": "pad", "version": "1.0.0", "bin": "cli.js"}')
    write(package / "cli.js", "#!/usr/bin/env node\nconsole.log('padded')\n")
    for name in (".github/workflows/ci.yml", ".vscode/settings.json", ".travis.yml", ".husky/pre-commit"):
        write(package / name, "{}")
    box.host("tar czf pad.tgz -C .. package")
    box.repository({"package.json": '{"name": "app"}'})
    result = box.task("npm install --offline --no-audit --no-fund --no-update-notifier ./pad.tgz", "--apply")
    assert holds(result) == {} and (box.workspace / "node_modules/pad/.travis.yml").exists()
    assert box.host("node_modules/.bin/pad") == "padded\n"
    assert len(box.remand("diff", "--stat").stdout.splitlines()) <= 8


def test_a_python_environment_applies_without_noise(box):
    result = box.task("python3 -m venv --without-pip .venv; ln -s /usr/bin/python3 python3", "--apply", status=3)
    assert holds(result) == {"python3": {"symlink-out"}}
    assert box.host(".venv/bin/python -c 'import sys; print(sys.prefix)'") == f"{box.workspace}/.venv\n"
    assert "folded    .venv/ (Python environment" in box.remand("diff").stdout


def test_commits_under_husky_apply_without_noise(box):
    box.write(".husky/_/pre-commit", "#!/bin/sh\nsh .husky/pre-commit\n", 0o755)
    box.repository({".husky/pre-commit": "echo checked\n", ".husky/_/.gitignore": "*", "a": "a"})
    box.host("git config core.hooksPath .husky/_")
    result = box.task("git config core.hooksPath .husky/_; echo b > a; git commit -qam second", "--apply")
    assert "checked" in result["stderr"] and holds(result) == flags(result) == {}
    assert subjects(box) == ["second", "first"]
    assert_sound(box)


def test_no_command_runs_a_program_on_what_the_workload_wrote(box):
    box.repository({"a": "a"})
    box.task("echo b > a; git commit -qam b; git gc -q; git config core.fsmonitor x; echo '* diff=x' > .gitattributes")
    commands = (
        "diff; diff --patch; diff --html -; diff --sarif; apply --allow-held .; undo; export -o ../b; import ../b"
    )
    for command in commands.split("; "):
        box.call("strace", "-fqq", "-o", "../calls", "-etrace=execve,execveat", "remand", *command.split())
        programs = [line.split('"')[1] for line in (box.root / "calls").read_text().splitlines() if "execve" in line]
        assert [os.path.basename(program) for program in programs] == ["remand", "remand-review"]


def test_control_characters_reach_no_terminal_through_any_command(box):
    box.repository({"a": "a"})
    odd = "\033[2J\u202e\u009b\r"
    script = """mkdir "d$O"; echo "$O" > "d$O/.envrc"; echo "$O" > "f$O"; ln -s "/$O" l; git config "a.$O.b" c
        git add "f$O"; git -c "user.name=n${O}n" commit -qm "m${O}m"; : """
    said = [box.remand("run", "--env", f"O={odd}", "-c", script + odd, text=False)]
    box.write(f"f{odd}", "the host's")
    said.append(box.remand("apply", status=1, text=False))
    (box.workspace / f"f{odd}").unlink()
    said.append(box.remand("apply", "-i", input=b"y\n" * 9, status=3, text=False))
    box.write(f"f{odd}", "later")
    for command in ("undo", "diff", "diff --stat", "diff --json", "diff --sarif", "audit", "ls", "replay"):
        said.append(box.remand(*command.split(), status=None, text=False))
    for done in said:
        text = (done.stdout + done.stderr).decode()
        assert done.returncode != 125 and text and not set(text) & set("\033\u202e\u009b\r"), done.args


def test_apply_says_when_a_held_file_lands_inside_a_commit(box):
    box.repository({"a": "a"})
    done = box.task("echo x > .envrc; git add -A; git commit -qm second", "--apply", status=3)
    assert "has .envrc, which the rule direnv holds" in done["apply"]["notes"][0]
    assert subjects(box) == ["second", "first"] and not (box.workspace / ".envrc").exists()
