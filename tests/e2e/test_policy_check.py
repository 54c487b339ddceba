"""`remand policy`, and approvals for a framework's own tools."""
import hashlib
import json
import re
import time
from pathlib import Path

import jsonschema
import pytest
from harness import wait_until, write
from rules import policy, rule, waiting

TOP = Path(__file__).resolve().parents[1]
STATUS = {"allow": 0, "deny": 1, "ask": 3}
SMS = {"action": "tool", "tool": "send_sms"}


def check_line(file, action=SMS, *flags):
    return ["remand", "policy", "check", "-p", file, "--input", json.dumps(action), *flags]


def check(box, file, action=SMS, *flags, **options):
    done = box.call(*check_line(file, action, *flags), status=None, **options)
    assert done.returncode in STATUS.values(), done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == STATUS[answer["decision"]]
    return answer


@pytest.mark.parametrize("file", sorted(TOP.glob("policies/rules/*.json")), ids=lambda file: file.stem)
def test_the_shipped_rule_sets_fit_the_schema_and_pass_their_cases(box, file):
    content = json.loads(re.sub(r"(?m)^\s*//.*", "", file.read_text()))
    jsonschema.validate(content, json.loads((TOP / "manifests/policy.schema.json").read_text()))
    assert box.json("policy", "test", "--strict", file.stem)["policies"][0]["passed"] == len(content.get("tests", []))


def test_a_decision_cites_its_rule_and_names_a_missing_field(box):
    file = policy(box, rule("sms", "allow", {**SMS, "context.tier": "vip"}))
    answer = check(box, file, SMS, "--context", "tier=vip")
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert [answer[key] for key in ("decision", "rule", "policy", "digest")] == ["allow", "sms", "team", digest]
    answer = check(box, file, {**SMS, "context": {"tier": "free"}})
    assert (answer["decision"], answer["rule"], answer["digest"]) == ("deny", None, digest)
    answer = check(box, file)
    assert answer["decision"] == "deny" and "context.tier" in answer["reason"]
    assert check(box, file, {"action": "exec", "program": "ls"})["decision"] == "allow"


@pytest.mark.parametrize(
    "entry, complaint",
    [
        (rule("r", "alow", SMS), 'the nearest is "allow"'),
        (rule("r", "deny", {"action": "exec", "programme": "git"}), 'the nearest is "program"'),
        (rule("r", "deny", {"context.n": {"lt": "soon"}}), "rules[0].when.context.n.lt"),
        (rule("r", "deny", {"context.n": {"below": 1}}), "unknown key"),
        (rule("r", "allow", SMS, limit="3/fortnight"), "a count and a period"),
        (rule("r", "deny", SMS, limit="3/day"), "lets through"),
    ],
)
def test_a_bad_policy_is_an_error_and_no_decision(box, entry, complaint):
    done = box.call(*check_line(policy(box, entry)), status=125)
    assert complaint in done.stderr and done.stdout == ""


@pytest.mark.parametrize("when", [{"progam": "cat"}, {"command": "cat *"}])
def test_a_breaker_that_could_never_trip_is_an_error(box, when):
    file = policy(box, breakers=[{"id": "fuse", "on": "exec", "when": when, "then": "stop"}])
    assert "program, args" in box.call(*check_line(file), status=125).stderr


@pytest.mark.parametrize(
    "action",
    [
        [],
        {},
        {"action": "tool"},
        {**SMS, "context": {"a": 1}, "context.a": 2},
        {**SMS, "k" * 2000: {"a": 1}},
        {**SMS, "args": dict.fromkeys(range(5000), 1)},
    ],
)
def test_bad_input_is_an_error(box, action):
    assert (
        json.loads(box.call(*check_line(policy(box), action, "--json"), status=125).stdout)["error"]["code"] == "usage"
    )


def test_a_limit_holds_across_processes_and_stats_count_it(box):
    file = policy(
        box, rule("sms", "allow", SMS, limit="3/day", per="context.user"), rule("idle", "deny", {"tool": "x"})
    )
    assert check(box, file, SMS, "--context", "user=ada", "--dry-run")["decision"] == "allow"
    racers = [box.spawn(*check_line(file, SMS, "--context", "user=ada")) for _ in range(12)]
    answers = [json.loads(racer.communicate()[0]) for racer in racers]
    assert sorted(answer["decision"] for answer in answers) == ["allow"] * 3 + ["deny"] * 9
    assert 86_000 < max(answer.get("retry_after_s", 0) for answer in answers) <= 86_400
    assert check(box, file, SMS, "--context", "user=bo")["decision"] == "allow"
    assert check(box, file)["missing"] == "context.user"
    counted = {entry["rule"]: entry for entry in box.json("policy", "stats", "-p", file)["rules"]}
    assert (counted["sms"]["allow"], counted["sms"]["deny"], counted["idle"]["total"]) == (4, 10, 0)
    assert "10 (71%)" in box.remand("policy", "stats").stdout
    report = box.json("audit", "verify", "--checks")
    assert (report["records"], len(report["segments"])) == (14, 1)


def test_a_cut_in_the_log_of_checks_is_not_signed_over(box):
    file = policy(box, rule("sms", "allow", SMS))
    for _ in range(3):
        check(box, file)
    box.host(f"sed -i '$d' {box.state}/checks/*/audit.jsonl")
    check(box, file)
    assert box.json("audit", "verify", "--checks", status=1)["record"] == 2


def test_no_decision_is_given_without_its_record(box):
    file = policy(box, rule("sms", "allow", SMS))
    check(box, file)
    next(box.state.glob("checks/*/audit.jsonl")).chmod(0o400)
    assert box.call(*check_line(file), status=125).stdout == ""


def test_sensitive_fields_are_hashed_everywhere(box):
    entry = rule("sms", "allow", SMS, limit="9/day", per="context.user")
    file = policy(box, entry, sensitive=["context.user", "args.to"])
    for user in ("ada-1815", "ada-1815", "bob-1990"):
        check(
            box,
            file,
            {**SMS, "args": {"to": {"phone": "555-0100"}, "text": "hi"}, "context": {"user": user, "tier": 1}},
        )
    records = box.json("audit", "--checks")
    users = [record["context"]["user"] for record in records]
    assert users[0] == users[1] != users[2] and hashlib.sha256(b"ada-1815").hexdigest() not in users[0]
    assert (records[0]["context"]["tier"], records[0]["input"]["args.text"]) == ("1", "hi")
    check(box, policy(box, sensitive=["host"]), {"action": "connect", "host": "ada-1815.test", "port": 443})
    stored = b"".join(bytes(path) + path.read_bytes() for path in box.state.rglob("*") if path.is_file())
    assert b"ada-1815" not in stored and b"555-0100" not in stored


def test_a_shadow_and_a_rollout_log_what_they_would_do(box):
    base = policy(box, rule("sms", "allow", SMS), name="base")
    shadow = policy(box, rule("no", "deny", SMS), mode="shadow")
    answer = check(box, base, SMS, "-p", shadow)
    assert (answer["decision"], answer["shadow"]["decision"], answer["shadow"]["rule"]) == ("allow", "deny", "no")
    assert [(e["rule"], e["shadow"], e["deny"]) for e in box.json("policy", "stats", "-p", shadow)["rules"]] == [
        ("no", True, 1)
    ]
    half = policy(box, rule("no", "deny", SMS), rollout=50)
    rounds = [[check(box, base, SMS, "-p", half, "--key", f"k{n}")["decision"] for n in range(12)] for _ in range(2)]
    assert rounds[0] == rounds[1] and set(rounds[0]) == {"allow", "deny"}


def test_policy_test_reports_failures_and_dead_rules(box):
    rules = [rule("all", "deny", {"tool": "*"}), rule("sms", "allow", SMS)]
    said = box.remand("policy", "test", policy(box, *rules, tests=[{"input": SMS, "expect": "allow"}]), status=1).stdout
    assert "FAIL tests[0]: expected allow, got deny" in said and 'rule "sms" can never match' in said
    passing = policy(box, *rules, tests=[{"input": SMS, "expect": "deny", "rule": "all"}])
    box.remand("policy", "test", passing)
    box.remand("policy", "test", "--strict", passing, status=1)


def test_a_caller_can_come_back_for_the_answer(box):
    file = policy(box, rule("sms", "ask", SMS))
    request = check(box, file)["request"]
    assert check(box, file)["request"] == request == waiting(box)["id"]
    assert box.json("approvals", "--owner", "other") == []
    box.remand("approve", request, "--owner", "other", status=125)
    box.remand("approve", request[:6])
    box.remand("refuse", request, status=125)
    assert check(box, file, {**SMS, "args": {"to": "another"}})["decision"] == "ask"
    assert [check(box, file)["decision"] for _ in range(2)] == ["allow", "ask"]
    box.remand("refuse", request, "--note", "too late at night")
    assert "too late at night" in check(box, file)["reason"]


def test_an_approval_for_a_time_covers_that_tool_until_it_ends(box):
    file = policy(box, rule("any", "ask", {"tool": "*"}))
    held = box.spawn(*check_line(file, SMS, "--wait"))
    box.remand("approve", waiting(box)["id"], "--for", "2s")
    assert json.loads(held.communicate()[0])["decision"] == "allow"
    assert check(box, file)["decision"] == "allow"
    assert check(box, file, {**SMS, "tool": "other"}, "--dry-run")["decision"] == "ask"
    time.sleep(2)
    assert check(box, file)["decision"] == "ask"


def test_a_time_out_denies_and_a_dead_askers_request_goes(box):
    assert (
        "timed out"
        in check(box, policy(box, rule("s", "ask", SMS), approvals={"timeout": "100ms"}), SMS, "--wait")["reason"]
    )
    held = box.spawn(*check_line(policy(box, rule("s", "ask", SMS)), SMS, "--wait"))
    request = waiting(box)["id"]
    held.kill()
    held.communicate()
    assert box.json("approve", request, status=125)["error"]["code"] == "not_found"


def test_a_notify_command_hears_the_question_and_may_answer_it(box):
    write(box.root / "notify", '#!/bin/sh\ncat > heard; remand approve "$REMAND_REQUEST"\n', 0o755)
    file = policy(box, rule("sms", "ask", SMS), approvals={"notify": ["./notify"]})
    assert check(box, file, SMS, "--wait")["decision"] == "allow"
    assert json.loads((box.root / "heard").read_text())["target"] == "send_sms"
    cloned = box.write("rules.json", file.read_text().replace("./notify", str(box.root / "notify")))
    assert "remand trust" in box.call(*check_line(cloned), status=125).stderr
    box.remand("trust", cloned)
    check(box, cloned)
    wait_until((box.workspace / "heard").exists)
