"""A brokered secret works at its own hosts and is nowhere else to be found."""
import base64
import gzip
import json
import signal
import time
from pathlib import Path

import pytest
from harness import await_empty_trash, memory_holds, wait_until, write
from lab import denied

pytest_plugins = ["network_fixtures"]

VALUE = "tok/4f9a71c2e8b35d06a1f7c94e2b68d053"
ENV = {"REAL": VALUE}
CALL = 'curl -s -H "Authorization: Bearer $TOKEN"'
STATUS = CALL + " -o /dev/null -w '%{http_code}\\n'"


def manifest_for(site, **secret):
    secret = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"], **secret}
    return {"egress": site.entries() + site.entries("other.test"), "secrets": [secret]}


def authorisations(site):
    return [request.headers["Authorization"] for request in site.requests]


def state_of(lab):
    await_empty_trash(lab.state)
    return b"".join(path.read_bytes() for path in lab.state.rglob("*") if path.is_file())


@pytest.mark.boundary
def test_a_brokered_value_reaches_its_host_and_is_found_nowhere_else(lab, site):
    lab.write("token.txt", VALUE + "\r\n")
    manifest = manifest_for(site, identity="deploy-bot", **{"from": {"file": str(lab.workspace / "token.txt")}})
    manifest["secrets"].append({"name": "SECOND", "from": {"env": "REAL"}, "hosts": ["api.test"]})
    script = f"""
        {CALL} -i https://api.test/user | tee response
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo token.txt || true
        find . ~ /run /tmp -type f -exec cat {{}} +
    """
    result = lab.task(script, manifest=manifest, env=ENV)
    assert authorisations(site) == [f"Bearer {VALUE}"]
    assert '"Authorization": "Bearer remand_' in result["stdout"] and "BEGIN CERTIFICATE" in result["stdout"]
    assert VALUE not in json.dumps(result) and "PRIVATE KEY" not in result["stdout"]
    assert b"deploy-bot" in state_of(lab) and VALUE.encode() not in state_of(lab)
    [use] = [record for record in lab.audit(result, "secret") if record["event"] == "used"]
    assert [use[key] for key in ("name", "identity", "host", "path")] == ["TOKEN", "deploy-bot", "api.test", "/user"]


@pytest.mark.as_root
def test_no_process_of_the_sandbox_has_the_value_in_its_memory(lab, site):
    running = lab.start(f"{STATUS} https://api.test/; read line", manifest=manifest_for(site), env=ENV)
    assert running.stdout.readline() == "200\n"

    def children(pid):
        with open(f"/proc/{pid}/task/{pid}/children") as file:
            return file.read().split()

    names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in children(running.pid)}
    init, gateway = names["remand-init"], names["remand-gateway"]
    assert [memory_holds(pid, VALUE) for pid in (gateway, init, *children(init))] == [True, False, False]


def test_a_secret_goes_only_to_its_own_hosts_over_tls(lab, site):
    site.pages["/away"] = lambda request: request.reply(status=302, Location="https://other.test/redirected")
    site.pages["/plain"] = lambda request: request.reply(status=302, Location="http://api.test/downgraded")
    script = f"""
        {CALL} --location-trusted https://api.test/away https://api.test/plain
        {CALL} -H 'Host: other.test' https://api.test/forged
        {CALL} -H 'Host: api.test' https://other.test/fronted
        {CALL} -X TRACE https://api.test/trace
        curl -s -d $TOKEN "https://api.test/body?$TOKEN"
    """
    result = lab.task(script, manifest=manifest_for(site), env=ENV)
    got_it = {request.path.split("?")[0]: VALUE in f"{request.headers}{request.path}" for request in site.requests}
    assert got_it == {
        "/away": True,
        "/redirected": False,
        "/plain": True,
        "/downgraded": False,
        "/fronted": False,
        "/body": False,
    }
    assert denied(result) == [
        ("secret", "TOKEN for GET api.test/downgraded"),
        ("connect", "api.test:443"),
        ("secret", "TOKEN for TRACE api.test/trace"),
        ("secret", "TOKEN for POST api.test/body"),
    ]


def test_what_a_host_sends_back_is_scrubbed(lab, site):
    value = VALUE.encode()

    def dribble():
        for byte in b"<" + value + b">":
            yield bytes([byte])
            time.sleep(0.001)

    site.pages["/header"] = lambda request: request.reply(b"<>", X_Echo=VALUE)
    site.pages["/split"] = lambda request: request.stream(dribble())
    site.pages["/gzip"] = lambda request: request.reply(gzip.compress(b"<%s>" % value), Content_Encoding="gzip")
    site.pages["/brotli"] = lambda request: request.reply(value[::-1], Content_Encoding="br")
    script = """
        echo $TOKEN
        curl -s -w '%header{x-echo}\\n' https://api.test/header https://api.test/split https://api.test/gzip
        curl -s -w '\\n' -u me:$TOKEN --compressed https://api.test/basic
        curl -s https://api.test/brotli
    """
    placeholder, header, split, unzipped, basic, brotli = lab.inside(
        script, manifest=manifest_for(site), env=ENV
    ).splitlines()
    assert (header, split, unzipped) == (f"<>{placeholder}", f"<{placeholder}>", f"<{placeholder}>")
    assert base64.b64decode(site.requests[3].headers["Authorization"][6:]) == b"me:" + value
    echoed = json.loads(basic)["headers"]
    assert base64.b64decode(echoed["Authorization"][6:]).startswith(f"me:{placeholder[:-1]}".encode())
    assert echoed["Accept-Encoding"] == "identity"
    assert "an encoding that cannot be searched" in brotli


def test_the_flag_grants_the_host_and_widens_no_entry(lab, site):
    env = {"TOKEN": VALUE}
    manifest = {"egress": site.entries(methods=["GET"])}
    script = f"{STATUS} https://api.test/; {STATUS} -d x https://api.test/"
    assert lab.inside(script, "--secret", "TOKEN@api.test", manifest=manifest, env=env) == "200\n403\n"
    assert authorisations(site) == [f"Bearer {VALUE}"]
    explained = lab.json("explain", "--secret", "TOKEN@api.test")["manifest"]
    assert explained["egress"] == [{"host": "api.test", "ports": [80, 443]}]


def test_a_secret_narrowed_to_methods_and_paths(lab, site):
    manifest = manifest_for(site, methods=["GET"], paths=["/repos/**"])
    script = f"{STATUS} https://api.test/repos/a; {STATUS} -d x https://api.test/keys"
    result = lab.task(script + "; curl -fso /dev/null https://api.test/public", manifest=manifest, env=ENV)
    assert result["stdout"] == "200\n403\n" and site.seen() == ["GET /repos/a", "GET /public"]
    lifted = {"extends": [str(lab.manifest(manifest)[1])], **result["denials"][0]["grant"]}
    assert lab.inside(script, manifest=lifted, env=ENV) == "200\n200\n"


def test_a_secret_stops_working_at_its_ttl(lab, site):
    manifest = manifest_for(site, ttl="50ms")
    script = f"sleep 0.1; {STATUS} https://api.test/"
    result = lab.task(script, manifest=manifest, env=ENV)
    assert result["stdout"] == "403\n" and site.requests == []
    [denial] = lab.audit(result, "deny")
    assert denial["reason"] == "the secret expired at its ttl of 50ms"
    lifted = {"extends": [str(lab.manifest(manifest)[1])], **denial["grant"]}
    assert lab.inside(script, manifest=lifted, env=ENV) == "200\n"


def test_a_secret_stops_working_when_the_command_is_cancelled(lab, site):
    script = f"use() {{ {STATUS} https://api.test/; }}; trap 'use; exit' TERM; use; while :; do sleep 1; done"
    running = lab.start(script, manifest=manifest_for(site), env=ENV)
    assert running.stdout.readline() == "200\n"
    running.send_signal(signal.SIGTERM)
    output, errors = running.communicate()
    assert output == "403\n" and len(site.requests) == 1 and "withdrawn when the command was cancelled" in errors


def test_a_command_mints_renews_and_revokes(lab, site):
    told = "$REMAND_SANDBOX $REMAND_OWNER $REMAND_SECRET $REMAND_HOSTS $REMAND_METHODS $REMAND_TTL_SECONDS"
    write(lab.root / "mint", f'#!/bin/sh\necho "{told}" >>minted\necho "minted-token-$(wc -l <minted)"\n', 0o755)
    secret = {"from": {"command": ["./mint"]}, "ttl": "1500ms", "renew": True, "revoke": "(cat; echo) >>revoked"}
    manifest = manifest_for(site, methods=["GET"], **secret)
    script = f"while read line; do {CALL} https://api.test/; echo; done"
    running = lab.start(script, "--owner", "team", manifest=manifest)

    def call_uses_a_renewal():
        print(file=running.stdin)
        assert "minted-token" not in running.stdout.readline()
        return any(f"Bearer minted-token-{n}" in authorisations(site) for n in range(2, 100))

    wait_until(call_uses_a_renewal)
    assert not (lab.root / "revoked").exists()
    running.communicate()
    result = json.loads(lab.result_file.read_text())
    minted = (lab.root / "minted").read_text().splitlines()
    assert minted[0] == f"{result['id']} team TOKEN api.test GET 2"
    assert (lab.root / "revoked").read_text().split() == [f"minted-token-{n + 1}" for n in range(len(minted))]
    assert b"minted-token" not in state_of(lab)


def test_a_missing_source_fails_before_the_command_runs(box):
    source, cause = {"env": "UNSET"}, "UNSET is not set"
    first = {"name": "FIRST", "from": {"command": "echo first"}, "hosts": ["api.test"], "revoke": "cat >revoked"}
    manifest = {"egress": ["api.test"], "secrets": [first, {"name": "TOKEN", "from": source, "hosts": ["api.test"]}]}
    done = box.remand("run", *box.manifest(manifest), "--", "echo", "ran", status=125)
    assert "secrets[1]: cannot get the secret TOKEN: " in done.stderr and cause in done.stderr and done.stdout == ""
    assert (box.root / "revoked").read_text() == "first"


@pytest.mark.parametrize("deliver, read", [("env", "$KEY"), ("file", "$(cat $KEY_FILE)")])
def test_a_delivered_value_is_redacted_from_the_log_and_held_in_the_diff(lab, deliver, read):
    manifest = {"secrets": [{"name": "KEY", "from": {"env": "REAL"}, "deliver": deliver}]}
    script = f"""
        key={read}; /bin/echo $key
        echo password=$key >leak; echo $key | base64 >encoded; echo harmless >other
        getent hosts ${{key#*/}}.test || true
    """
    result = lab.task(script, manifest=manifest, env={"REAL": VALUE[4:]})
    assert result["stdout"] == VALUE[4:] + "\n"
    assert {c["path"]: c["held"] for c in result["changes"]} == {"leak": True, "encoded": True, "other": False}
    assert denied(result) == [("resolve", "[secret KEY].test")]
    log = json.dumps(lab.audit(result))
    assert VALUE[4:] not in log and '["/bin/echo", "[secret KEY]"]' in log
    lab.remand("audit", "verify")


def test_a_delivered_value_is_held_when_it_was_committed(lab):
    lab.repository({"a": "one"})
    manifest = {"secrets": [{"name": "KEY", "from": {"env": "REAL"}, "deliver": "env"}]}
    for content, is_held in (("harmless", False), ("$KEY", True)):
        script = f"echo {content} >b; git add b; git commit -qm two; git rm -q b; git commit -qm three"
        changes = lab.task(script, manifest=manifest, env=ENV)["changes"]
        assert any(flag["rule"] == "secret" for change in changes for flag in change["flags"]) == is_held


@pytest.mark.parametrize("command", [["./tools/mint"], ["sh", "tools/mint"], "sh tools/mint --quiet"])
def test_a_host_command_that_the_workload_could_rewrite_is_refused(box, command):
    write(box.root / "tools/mint", "#!/bin/sh\necho minted-token\n", 0o755)
    secrets = [{"name": "TOKEN", "from": {"command": command}, "hosts": ["api.test"]}]
    flags = box.manifest({"egress": ["api.test"], "secrets": secrets})
    box.remand("run", *flags, "--mount", f"{box.root}/tools:cow", "true")
    done = box.remand("run", *flags, "--mount", f"{box.root}/tools:write-through", "true", status=125)
    assert "tools/mint, which the workload can rewrite through a write-through mount" in done.stderr
