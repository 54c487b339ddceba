"""The examples that use the network. They run in a lab, where a granted host leads to the test's own servers."""
import json
import subprocess
import threading

import jsonschema
import pytest
import tutorial
from examples import CLAIMED, ROOT, claims, replaced
from harness import write
from servers import echo, read_head

pytest_plugins = ["network_fixtures"]

TOKEN = "tok-5be2a85f36d1e04d91c0"


def valid_manifest(text):
    manifest = json.loads(text)
    jsonschema.validate(manifest, json.loads((ROOT / "manifests/schema.json").read_text()))
    return manifest


@pytest.fixture
def outside(lab, site):
    """Leads every name to the test's servers through the caller's proxy, so the examples grant what they say."""
    ports = {b"443": site.tls_port, b"5432": lab.serve(echo)}
    lock = threading.Lock()

    def copy(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)

    def proxy(client):
        head = read_head(client)
        with lock:
            server = lab.connect(ports[head.split()[1].split(b":")[1]])
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        threading.Thread(target=copy, args=[server, client], daemon=True).start()
        copy(client, server)

    lab.env.update(HTTPS_PROXY=f"http://127.0.0.1:{lab.serve(proxy)}", SSL_CERT_FILE=str(site.ca))


CLAIMED.update([tutorial.PROJECT, *tutorial.STEPS])


@claims(tutorial.PAGE, "Run an agent", 1)
def test_the_tutorial_without_an_agent(lab, example):
    tutorial.make_the_project(lab)
    assert "denied resolve example.com" in lab.host(example, status=6, stderr=subprocess.STDOUT)
    tutorial.review_apply_and_undo(lab)


@claims("docs/network.md", "Network", 0)
def test_allowing_a_host(lab, site, outside, example):
    lab.write("bin/npm", "#!/bin/sh\nexec curl -fsSo /dev/null https://api.test/package\n", 0o755)
    lab.write("migrate", "#!/bin/bash -e\nexec 3<>/dev/tcp/db.test/5432; echo migrated >&3; head -1 <&3\n", 0o755)
    script = replaced(example, {"packages.example.com": "api.test", "db.example.com": "db.test"})
    assert lab.host(script, env={"PATH": f"{lab.workspace}/bin:{lab.env['PATH']}"}) == "migrated\n"
    assert site.seen() == ["GET /package"]


@claims("docs/network.md", "Network", 1)
def test_the_network_manifest(lab, site, outside, example):
    write(lab.root / "mirror-ca.pem", site.ca.read_text())
    lab.serve(echo, port=6379)
    names = {"api.example.com": "api.test", "cdn.example.com": "cdn.test", "mirror.test": "other.test"}
    manifest = valid_manifest(replaced(example, {**names, "8443": site.tls_port}))
    urls = "https://a.cdn.test/a https://other.test/b https://api.test/repos/acme/c https://api.test/repos/other"
    script = f"curl -sS {urls} > /dev/null; bash -c 'exec 3<>/dev/tcp/127.0.0.1/6379; echo ping >&3; head -1 <&3'"
    assert lab.inside(script, manifest=manifest) == "ping\n"
    assert site.seen() == ["GET /a", "GET /b", "GET /repos/acme/c"]


@claims("docs/network.md", "Denials and the log")
def test_a_denied_name(lab, example):
    printed = lab.remand("run", "--", "getent", "hosts", "api.test", status=2).stderr
    assert replaced(example, {"api.example.com": "api.test"}) in printed


@claims("docs/secrets.md", "Secrets", 0)
def test_a_secret_by_its_flag(lab, site, outside, example):
    answer = lab.host(replaced(example, {"api.example.com": "api.test"}), env={"API_TOKEN": TOKEN})
    assert [request.headers["Authorization"] for request in site.requests] == [f"Bearer {TOKEN}"]
    assert "Bearer" in answer and TOKEN not in answer


@claims("docs/secrets.md", "Secrets", 1)
def test_a_minted_secret(lab, site, outside, example):
    write(lab.root / "mint-token", f"#!/bin/sh\necho {TOKEN}\n", 0o755)
    write(lab.root / "revoke-token", "#!/bin/sh\ncat > revoked\n", 0o755)
    manifest = valid_manifest(replaced(example, {"api.example.com": "api.test"}))
    lab.task('curl -H "X-Token: $API_TOKEN" https://api.test/repos/acme/app https://api.test/user', manifest=manifest)
    assert [(request.path, request.headers["X-Token"]) for request in site.requests] == [("/repos/acme/app", TOKEN)]
    assert (lab.root / "revoked").read_text().strip() == TOKEN
