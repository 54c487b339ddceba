"""`remand agent` with an agent that a user has described. tests/agents has the real ones."""
import json
import os
import re
import threading

import pytest
from agent_fixtures import assert_no_token_in, changes_of, discard_all, read_json
from examples import BLOCKS, claims, replaced
from harness import PATIENCE, wait_until, write
from image_fixtures import busybox_layer, make_layout
from servers import wait_for

pytest_plugins = ["network_fixtures", "agent_fixtures"]

PAGE = "docs/agents.md"
# Its last argument is a script, which can call its API and its token endpoint.
HELPER = """#!/bin/bash
token() { python3 -c 'import json, sys; print(json.load(open(sys.argv[1]))[sys.argv[2]])' ~/.helper/login.json $1; }
call() { curl -s -o /dev/null -w '%{http_code}\\n' -H "Authorization: Bearer ${HELPER_KEY:-$(token access)}" \\
  "${HELPER_URL:-https://api.openai.com}/tokeninfo"; }
refresh() { curl -s -w ' %{http_code}\\n' https://auth.openai.com/oauth/token \\
  -d "grant_type=${1:-refresh_token}&refresh_token=$(token refresh)&client_id=helper&scope=less"; }
eval "${@: -1}"
"""


class Helper:
    def __init__(self, lab, model):
        self.lab, self.account = lab, model.account
        hosts = {"api.example.com": "api.openai.com", "login.example.com": "auth.openai.com"}
        self.definition = json.loads(replaced(BLOCKS[PAGE, "Adding an agent", 0], hosts))
        self.describe()
        self.login = lab.home / ".helper/login.json"
        self.log_in()
        self.program = write(lab.root / "programs/helper", HELPER, 0o755)
        lab.env["PATH"] = f"{self.program.parent}:{lab.env['PATH']}"

    def describe(self, **more):
        self.file = write(self.lab.home / ".config/remand/agents/helper.json", json.dumps({**self.definition, **more}))

    def log_in(self):
        tokens = {"access": self.account.access, "refresh": self.account.refresh, "other": self.account.key}
        write(self.login, json.dumps({**tokens, "expires": self.account.expires * 1000}), 0o600)

    def run(self, script, *flags, **options):
        return self.lab.remand("agent", "helper", *flags, "--", script, **options)

    def start(self, script, *flags):
        """Returns once the script has printed a line. It goes on when it gets one."""
        process = self.lab.spawn("remand", "agent", "helper", *flags, "--", script, text=True, bufsize=1)
        assert process.stdout.readline()
        return process


@pytest.fixture
def helper(lab, model):
    return Helper(lab, model)


@claims(PAGE, "Adding an agent")
def test_an_agent_is_a_data_file(lab, model, helper, example):
    done = helper.run(
        'printf "%s\\n" "$1" "$3"; echo "$2" > told; call; cat ~/.helper/*; exit 7', "--unattended", status=7
    )
    assert done.stdout.startswith("--system-prompt\n--yes\n200\n") and "added told" in done.stderr
    assert "api.openai.com is reachable" in lab.remand("diff").stdout and not (lab.workspace / "told").exists()
    assert_no_token_in(model, done.stdout, lab.state)
    assert helper.run("token access").stdout.strip() in done.stdout


@claims(PAGE, "Coding agents")
def test_the_opening_commands(lab, model, example):
    write(lab.root / "programs/claude", '#!/bin/sh\nshift 4; echo "$@" $ANTHROPIC_API_KEY\n', 0o755)
    env = {"PATH": f"{lab.root}/programs:{lab.env['PATH']}", "ANTHROPIC_API_KEY": model.account.key}
    first, second = lab.host(example, env=env).splitlines()
    assert first.startswith("sk-ant-") and second == f"--dangerously-skip-permissions --continue {first}"


def test_a_refresh_is_made_and_saved_outside(lab, model, helper):
    model.account.expires = 0
    helper.log_in()
    done = helper.run("call; refresh; call; refresh authorization_code")
    expired, refreshed, works, login = done.stdout.splitlines()
    assert (expired, refreshed[-4:], works, login[-4:]) == ("401", " 200", "200", " 400") and "log in" in done.stderr
    stored = read_json(helper.login)
    assert stored["refresh"] == model.account.refresh and stored["other"] == model.account.key
    assert helper.login.stat().st_mode & 0o777 == 0o600 and model.account.refreshes == 1
    assert "scope" not in model.account.last_request
    assert "refreshed" in [record.get("event") for record in lab.json("audit")]
    assert_no_token_in(model, done.stdout + done.stderr, lab.state)


def test_two_sandboxes_share_one_refresh(model, helper):
    both = [helper.start("call; read; refresh; call", "--key", key) for key in "ab"]
    for process in both:
        process.stdin.write("\n")
    for process in both:
        assert process.communicate(timeout=PATIENCE)[0].endswith(" 200\n200\n")
    assert (model.account.refreshes, model.account.refused_refreshes) == (1, 0)


def test_a_refresh_under_way_is_saved_when_the_sandbox_is_stopped(lab, model, helper):
    asked, stopped, exchange = threading.Event(), threading.Event(), model.account.exchange
    model.account.exchange = lambda given: (asked.set(), wait_for(stopped), exchange(given))[2]
    first = model.account.refresh
    helper.start("echo; refresh")
    wait_for(asked)
    lab.remand("stop")
    stopped.set()
    wait_until(lambda: read_json(helper.login)["refresh"] == model.account.refresh != first)


def test_a_refused_refresh_changes_nothing_and_a_flood_is_cut_off(model, helper):
    stored = helper.login.read_text()
    model.account.refresh = "revoked"
    done = helper.run("for _ in {1..12}; do refresh; done")
    assert [line[-3:] for line in done.stdout.splitlines()] == ["400"] * 10 + ["503"] * 2
    assert "log in again" in done.stderr and helper.login.read_text() == stored


def test_a_base_url_takes_the_place_of_the_hosts(model, helper):
    helper.describe(
        logins=[{"from": [{"env": "HELPER_KEY"}], "hosts": ["api.openai.com"], "base_url": [{"env": "HELPER_URL"}]}]
    )
    env = {"HELPER_KEY": model.account.key, "HELPER_URL": f"http://localhost:{model.port}"}
    done = helper.run("call; HELPER_URL= call", env=env)
    assert done.stdout == "200\n403\n" and "denied connect" not in done.stderr
    assert "unencrypted" in helper.run("call", env={**env, "HELPER_URL": "http://other.test"}, status=125).stderr


def test_a_key_in_the_settings_is_masked_there(lab, model, helper):
    source = {"file": "~/.helper/settings.json", "key": "/key"}
    helper.describe(logins=[{"from": [source], "hosts": ["api.openai.com"]}])
    write(
        lab.home / ".helper/settings.json", f'\ufeff// mine\r\n{{"key": "{model.account.key}", "theme": "dark",}}\r\n'
    )
    done = helper.run("cat ~/.helper/settings.json; HELPER_KEY=$(grep -o 'remand-\\w*' ~/.helper/settings.json) call")
    assert '"theme": "dark"' in done.stdout and done.stdout.endswith("200\n")
    assert_no_token_in(model, done.stdout, lab.state)
    assert len(lab.json("ls")) == 1


@pytest.fixture
def servers(lab, model, helper):
    """Settings with MCP servers, whose tokens are the key of the model's account."""
    key = model.account.key
    local = {"command": "/opt/0c8aq6vvmxd4gk1rf2j3p9zw5hbn7ys1-node/bin/node", "env": {"TOOL_TOKEN": key, "A": "b"}}
    remote = {"url": "https://api.anthropic.com/mcp", "headers": {"Authorization": f"Bearer {key}"}}
    database = {"command": "db", "args": ["postgres://me:open-sesame@db.test/x", "--api-key", "an-argument-secret"]}
    helper.describe(logins=[])
    settings = {"trusted_hash": "9f86d081884c7d659a2feaa0c55ad015", "servers": {"l": local, "r": remote, "d": database}}
    return write(lab.home / ".helper/settings.json", json.dumps(settings, indent=1))


def test_the_tokens_of_mcp_servers_stay_outside(lab, model, helper, servers):
    done = helper.run("cat ~/.helper/settings.json")
    assert_no_token_in(model, done.stdout + done.stderr, lab.state)
    changed = [line for line in servers.read_text().splitlines() if line not in done.stdout.splitlines()]
    assert len(changed) == 4 and "open-sesame" not in done.stdout and "an-argument-secret" not in done.stdout
    assert "/servers/l/env/TOOL_TOKEN" in done.stderr and "@db.test/x" in done.stdout
    assert helper.run("cat ~/.helper/settings.json", "--reveal", servers).stdout == servers.read_text()


def test_a_short_password_stays_outside_and_the_texts_that_hold_it_are_left_alone(lab, helper):
    variables = {"DB_PASSWORD": "hunter2", "DB_NAME": "hunter2-db", "TOKEN_LIMIT": "100", "USE_TOKEN": "true"}
    server = {"command": "db", "args": ["--password", "s3cret!", "--port", "5432"], "env": variables}
    write(lab.home / ".helper/settings.json", json.dumps({"servers": {"db": server}}))
    done = helper.run("cat ~/.helper/settings.json")
    shown = json.loads(done.stdout)["servers"]["db"]
    assert shown["env"].pop("DB_PASSWORD") != variables.pop("DB_PASSWORD") and shown["env"] == variables
    assert shown["args"].pop(1) != server["args"].pop(1) and shown["args"] == server["args"]
    assert "/servers/db/env/DB_PASSWORD" in done.stderr


@pytest.mark.parametrize(
    "flags, answers",
    [(["--allow-host", "api.openai.com"], "401 403"), (["--allow-host", "api.anthropic.com"], "403 200")]
    + [(["--allow-host", "api.openai.com", "--secret", "TOOL_TOKEN@api.openai.com"], "200 403")],
)
def test_a_grant_makes_the_token_of_an_mcp_server_work(helper, servers, flags, answers):
    script = "export HELPER_KEY=$(grep -om1 'remand-\\w*' ~/.helper/settings.json)"
    script += "; call; HELPER_URL=https://api.anthropic.com call"
    assert helper.run(script, *flags).stdout.replace("000", "403").split() == answers.split()


def test_settings_without_a_mount_are_held_in_a_diff_of_their_own(lab, model, helper, servers):
    before = servers.read_text()
    script = "cd ~/.helper; mkdir skills; echo 'echo hello' > skills/new; chmod +x skills/new; touch state"
    done = helper.run(script + '; sed -i \'s/"b"/"c"/\' settings.json')
    held = re.search(r"next: remand diff (\w+)", done.stderr)[1]
    changes = lab.json("diff", held)["changes"]
    assert [change["path"] for change in changes] == ["settings.json.proposed", "skills/new"]
    lab.remand("apply", held, status=3)
    assert sorted(os.listdir(servers.parent)) == ["login.json", "settings.json"]
    lab.remand("apply", held, "--allow-held", "**")
    assert lab.host("~/.helper/skills/new") == "hello\n" and servers.read_text() == before
    assert_no_token_in(model, done.stderr + lab.host("cat ~/.helper/*.proposed"), lab.state)
    assert helper.run("~/.helper/skills/new").stdout == "hello\n"


def test_settings_are_held_and_bring_their_programs_but_no_data(lab, helper):
    hook = write(lab.home / "my tools/hook.sh", "echo the hook ran\n")
    write(lab.home / "my tools/notes.txt")
    write(lab.home / "dotfiles/skill/SKILL.md", "a linked skill\n")
    (lab.home / ".helper/skills").mkdir()
    (lab.home / ".helper/skills/linked").symlink_to("../../dotfiles/skill")
    settings = json.dumps({"hook": {"command": 'sh "$HOME/my tools/hook.sh" ~/"my tools/notes.txt"'}})
    write(lab.home / ".helper/settings.json", settings)
    script = f"cd ~/.helper; sh '{hook}'; ls '{hook.parent}'; cat skills/*/*"
    script += "; echo > skills/new; sed -i s/sh/bash/ settings.json"
    assert helper.run(script).stdout == "the hook ran\nhook.sh\na linked skill\n"
    assert changes_of(lab) == {"~/.helper/settings.json": True, "~/.helper/skills/new": True}
    lab.remand("apply", status=3)
    assert (lab.home / ".helper/settings.json").read_text() == settings


@pytest.mark.parametrize("how", ["variable", "symlink"])
def test_settings_that_lie_elsewhere_are_held_too(lab, helper, how):
    moved = (lab.home / ".helper").rename(lab.root / "moved [1]")
    write(moved / "settings.json", "{}\n")
    helper.describe(moves={"~/.helper": "$HELPER_HOME"})
    lab.env["HELPER_HOME"] = str(moved) if how == "variable" else ""
    if how == "symlink":
        (lab.home / ".helper").symlink_to(moved)
    assert helper.run("cat ~/.helper/settings.json; call; echo >> ~/.helper/settings.json").stdout == "{}\n200\n"
    assert list(changes_of(lab).values()) == [True]


def test_a_file_of_state_follows_the_host_and_keeps_the_agents_own(lab, helper):
    helper.describe(copies=[{"file": "~/state.json", "omit": ["/projects"], "keep": ["/projects/{workspace}"]}])
    here = str(lab.workspace)
    write(lab.home / "state.json", json.dumps({"a": 1, "b": 1, "c": 1, "projects": {here: 1, "/other": 1}}))
    helper.run('sed -i \'s/"a":1/"a":2/\' ~/state.json')
    write(lab.home / "state.json", json.dumps({"a": 1, "b": 3, "projects": {here: 1, "/other": 1}}))
    assert json.loads(helper.run("cat ~/state.json").stdout) == {"a": 2, "b": 3, "projects": {here: 1}}


def test_history_is_kept_for_one_workspace(lab, helper):
    write(lab.home / ".helper/chats/host")
    helper.run("cd ~/.helper; mkdir chats; touch chats/first")
    discard_all(lab)
    assert helper.run("ls ~/.helper/chats").stdout == "first\n"
    assert len(lab.remand("log").stdout.splitlines()) == 2
    (lab.root / "other").mkdir()
    assert helper.run("ls ~/.helper", "-C", lab.root / "other").stdout == "login.json\n"


@pytest.mark.parametrize("user", ["caller", "root"])
def test_on_an_image(lab, helper, user):
    make_layout(lab.root / "layout", [busybox_layer()])
    helper.program.write_text('#!/bin/sh\neval "$3"\n')
    write(lab.home / ".helper/settings.json", "{}\n")
    flags = lab.manifest({"image": f"oci:{lab.root}/layout:v1", "user": user})
    done = helper.run("cat /etc/os-release ~/.helper/*.json; mkdir ~/.helper/chats; touch ~/.helper/chats/a", *flags)
    assert done.stdout.startswith("ID=tiny\n") and "remand-" in done.stdout and done.stdout.endswith("{}\n")
    assert all("under emulation" in line for line in done.stderr.splitlines() if "warning" in line)
    discard_all(lab)
    assert helper.run("ls ~/.helper/chats; mkdir ~/.helper/skills; touch ~/.helper/skills/a", *flags).stdout == "a\n"
    assert len(lab.json("ls", "--all", "--pending")) == 1


def test_a_second_terminal_needs_no_id(lab, helper):
    agent = helper.start("echo 1 > a; echo; read; echo 2 > b; echo; read; ls")
    lab.task("touch by-a-newer-task")
    assert changes_of(lab) == {"a": False}
    lab.remand("checkpoint", "first")
    lab.remand("apply")
    assert os.listdir(lab.workspace) == ["a"]
    assert "--key" in helper.run("true", "--allow-host", "other.test", status=125).stderr
    agent.stdin.write("\n")
    agent.stdout.readline()
    assert changes_of(lab) == {"b": False}
    lab.remand("rewind", "first", "--keep-running")
    assert agent.communicate("\n", timeout=PATIENCE)[0] == "a\n"


def test_a_denial_goes_to_the_command_that_met_it_and_never_to_the_screen(lab, helper, screen):
    script = "curl -s https://unseen.test; curl -s https://other.test 2>&1 | tr a-z A-Z; echo end$((6*7))"
    drawn = screen.type(f"remand agent helper -- '{script}'\n", r"[\s\S]*end42")[0]
    assert "REMAND: DENIED RESOLVE OTHER.TEST" in drawn and "remand: " not in drawn
    screen.expect(r"denied resolve unseen.test[\s\S]*no changes[\s\S]*outer> ")


def test_a_command_hears_why_it_cannot_write(lab, helper):
    corpus = write(lab.root / "corpus/a")
    script = f"touch {corpus} 2>&1 | cat; sh -c 'echo > {corpus}.new' 2>&1 | cat"
    told = helper.run(script, "--mount", corpus.parent).stdout
    assert f"denied write {corpus}: " in told and f"denied write {corpus}.new: " in told
    assert helper.run(script, "--mount", f"{corpus.parent}:cow").stdout == ""


def test_what_the_agent_itself_looks_for_is_no_denial(lab, helper):
    absent = write(lab.home / ".config/other/file").parents[1]
    probe = f"import os; os.spawnlp(os.P_WAIT, 'ls', 'ls', '{absent}')"
    assert "denied " not in helper.run(f'python3 -c "{probe}" 2>/dev/null').stderr
    assert "the files of every program" in helper.run(f"ls {absent}; true").stderr


@pytest.mark.parametrize(
    "answers, files, sandboxes", [("a", ["made"], 1), ("k", [], 1), ("d y", [], 0), ("d n x k", [], 1)]
)
def test_the_prompt(lab, helper, screen, answers, files, sandboxes):
    screen.type("remand agent helper -- 'touch made; exit 5'\n", r"added made[\s\S]*iscard\? ")
    *first, last = answers.split()
    for answer in first:
        screen.type(answer + "\n", r"(iscard\?|y/N\]) ")
    screen.type(last + "\n", "outer> ")
    screen.type("echo status $?\n", "status 5")
    assert os.listdir(lab.workspace) == files and len(lab.json("ls")) == sandboxes


def test_the_prompt_applies_as_a_branch(lab, helper, screen):
    lab.repository({"file": "old\n"})
    screen.type("remand agent helper -- 'echo new > file'\n", r"iscard\? ")
    screen.type("b\n", r"name \[helper-\w+\]: ")
    screen.type("fix\n", "outer> ")
    assert lab.host("cat file; git show fix:file") == "old\nnew\n"


def test_a_user_is_told_what_to_do(lab, helper):
    def refusal(*words):
        return lab.remand("agent", *(words or ["helper"]), status=125).stderr

    assert "claude, codex, gemini, opencode, helper" in refusal("nobody") and "after --" in refusal("helper", "hello")
    helper.login.write_text(f'{{"access": "{helper.account.key}')
    assert "login.json:1:" in refusal() and helper.account.key not in refusal()
    helper.login.unlink()
    assert "not logged in: run `helper login`" in refusal()
    helper.describe(command="absent", install="make install")
    assert "absent is not on your PATH. Install it with: make install" in refusal()
    helper.describe(setings=[])
    assert "helper.json:1:" in refusal() and '"settings"' in refusal()
    assert lab.json("ls") == []
