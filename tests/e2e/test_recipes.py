"""The examples of docs/integrations.md, taken from the page. tests/mcp runs the MCP client's."""
import json
import re
import sys
from pathlib import Path

import pytest
from harness import write

pytest_plugins = ["live_fixtures", "network_fixtures"]

KEY = "key-7d41c09be2a85f36d1e0"
# It saves its state as real agents do, calls its API, and does what the test has put into "plan".
AGENT = """#!/bin/sh -e
echo "$AGENT_API_KEY $(cat ~/.agent/settings)"
echo changed > ~/.agent/settings
curl -sSf -H "X-Api-Key: $AGENT_API_KEY" -d "$1" https://api.test/ > /dev/null
sh -ec "$(cat plan)"
"""


def examples(heading):
    page = (Path(__file__).parents[1] / "docs/integrations.md").read_text()
    section = re.split(r"^##+ ", re.split(rf"^##+ {heading}\n", page, flags=re.M)[1], flags=re.M)[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.M | re.S)


@pytest.fixture
def agent(lab, site):
    """The page's manifest, with its host led to the test's server. Returns the caller's variables."""
    manifest = json.loads(examples("A whole agent")[0].replace("api.example.com", "api.test"))
    manifest["egress"] = [entry for host in manifest["egress"] for entry in site.entries(host)]
    write(lab.home / "agent.json", json.dumps(manifest, default=str))
    write(lab.home / ".agent/settings", "settings")
    lab.write("bin/agent", AGENT, 0o755)
    return {"AGENT_API_KEY": KEY, "PATH": f"{lab.workspace}/bin:{lab.env['PATH']}"}


def test_a_whole_agent_uses_a_key_that_it_never_sees(lab, site, agent):
    lab.write("plan", "echo fixed > file")
    output = lab.host(examples("A whole agent")[1], env=agent)
    assert [request.headers["X-Api-Key"] for request in site.requests] == [KEY]
    assert KEY not in output and " settings\n" in output and "+fixed" in output
    assert lab.host("cat file ~/.agent/settings") == "fixed\nsettings"


@pytest.mark.parametrize("plan, status", [("echo fixed > file", 0), ("echo true > .envrc", 1), ("exit 9", 9)])
def test_the_ci_job_gates_on_the_diff(lab, agent, plan, status):
    lab.repository({"file": "broken\n", "plan": plan})
    out = lab.root / "artifacts"
    out.mkdir()
    lab.call("sh", "-c", examples("A CI job")[0], env={**agent, "OUT": out}, status=status)
    assert lab.host("git status --short") == "" and (out / "change.patch").exists() == (status == 0)
    if status == 0:
        assert lab.host(f"git apply {out}/change.patch; cat file") == "fixed\n"
    if status == 1:
        assert ".envrc" in (out / "findings.sarif").read_text() and ".envrc" in (out / "review.html").read_text()


def test_make_and_npm_run_their_scripts_in_one_sandbox(box, lives):
    box.write("Makefile", "all:\n\tcp note.txt made.txt\n")
    box.write("package.json", json.dumps({"scripts": {"build": "cp made.txt built.txt"}}))
    output = box.host(examples("A shell prefix")[0], env={"npm_config_update_notifier": "false"})
    assert "built.txt" in output.split("cp made.txt built.txt")[1] and not list(box.workspace.glob("*.txt"))


def test_the_prefix_setting_takes_the_command_as_one_argument(box, lives):
    canary = write(box.root / "canary")
    box.host(examples("Claude Code")[0] + f'"$CLAUDE_CODE_SHELL_PREFIX" "[[ ! -e {canary} ]] && touch made"')
    assert (box.workspace / "made").exists()


@pytest.mark.parametrize("event, member", [("PreToolUse", "updatedInput"), ("BeforeTool", "tool_input")])
def test_the_hook_rewrites_a_command_or_blocks_it(box, lives, event, member):
    hook = [sys.executable, "-c", examples("Codex and Gemini CLI")[0]]
    canary = write(box.root / "canary")
    given = {"hook_event_name": event, "tool_input": {"command": f'test ! -e {canary} && echo "it\'s" > made'}}
    box.host(json.loads(box.call(*hook, input=json.dumps(given)).stdout)["hookSpecificOutput"][member]["command"])
    assert (box.workspace / "made").read_text() == "it's\n"
    assert box.call(*hook, input="{}", status=2).stdout == ""


@pytest.mark.parametrize(
    "heading, program", [("From Python", [sys.executable, "-c"]), ("From Node", ["node", "--input-type=module", "-e"])]
)
def test_the_ten_line_callers(box, heading, program):
    [source] = examples(heading)
    assert source.count("\n") == 10
    assert box.call(*program, source).stdout == "0 hello greeting.txt\n"
    assert not (box.workspace / "greeting.txt").exists()
    assert "missing.json" in box.call(*program, source, env={"REMAND_MANIFEST": "./missing.json"}, status=1).stderr
