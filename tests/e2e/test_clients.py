"""Real clients, with no proxy variable and no set-up, through pass-through and through terminated TLS."""
import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile

import pytest
from harness import write

pytest_plugins = ["network_fixtures"]

VALUE = "tok-4f9a71c2e8b35d06a1f7c94e2b68d053"

CLIENTS = {
    "curl without an environment": 'env -i curl -fsS -H "X-Token: $TOKEN" https://api.test/',
    "python": """python3 -c '
import os, ssl, urllib.request as u
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
u.urlopen(u.Request("https://api.test/", headers={"X-Token": os.environ["TOKEN"]}), context=context).read()'""",
    "node": """node -e 'fetch("https://api.test/", {headers: {"X-Token": process.env.TOKEN}}).then(r => r.json())'""",
    "java": "java -Xshare:auto -XX:TieredStopAtLevel=1 Fetch.java",
}

JAVA = """
import java.net.URI;
import java.net.http.*;
class Fetch {
  public static void main(String[] arguments) throws Exception {
    for (String host : new String[] {"api.test", "other.test"}) {
      var request = HttpRequest.newBuilder(URI.create("https://" + host + "/"));
      request.header("X-Token", System.getenv("TOKEN"));
      HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.discarding());
    }
  }
}
"""


def with_secret(site):
    secrets = [{"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}]
    return {
        "manifest": {"egress": site.entries() + site.entries("other.test"), "secrets": secrets},
        "env": {"REAL": VALUE},
    }


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_gateway_and_a_ca_with_no_set_up(lab, site, client):
    lab.write("Fetch.java", JAVA)
    commands = dict.fromkeys([CLIENTS[client], CLIENTS[client].replace("api.test", "other.test")])
    result = lab.task("\n".join(commands), **with_secret(site))
    assert [request.headers["X-Token"][:4] for request in site.requests] == ["tok-", "rema"]
    assert result["stderr"] == "" and result["denials"] == []


def make_remote(lab):
    lab.repository({"a.txt": "one\n"})
    remote = lab.root / "remote.git"
    lab.host(f"git clone -q --bare . {remote}; git -C {remote} config http.receivepack true")
    return remote


PUSH = "git clone -q {} copy; cd copy; head -c 3000000 /dev/urandom >big; git add big; git commit -qm two; git push -q"


def test_git_pushes_over_https_with_a_brokered_token(lab, site):
    remote = make_remote(lab)

    def backend(request):
        body = b"".join(request.pieces())
        if request.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode():
            return request.reply(status=401, WWW_Authenticate='Basic realm="git"')
        path, _, query = request.path.partition("?")
        env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(lab.root), "GIT_HTTP_EXPORT_ALL": "1"}
        env.update(PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=request.command)
        env.update(CONTENT_TYPE=request.headers.get("Content-Type", ""))
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True, check=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        request.reply(content, **dict(line.split(": ") for line in head.decode().splitlines()))

    site.pages["/remote.git"] = backend
    lab.task("git ls-remote https://me:wrong@api.test/remote.git", status=128, **with_secret(site))
    lab.task(PUSH.format("https://me:$TOKEN@api.test/remote.git"), **with_secret(site))
    assert lab.host(f"git -C {remote} log --format=%s") == "two\nfirst\n"


def test_git_pushes_over_ssh_with_a_delivered_key(lab):
    remote = make_remote(lab)
    keys = lab.root / "keys"
    keys.mkdir()
    # sshd and ssh-keygen both want an account for the test's user, which may have none.
    passwd = write(keys / "passwd", f"sshd:x:1:1::/:/bin/false\ngit:x:{os.getuid()}:{os.getgid()}::{keys}:/bin/sh\n")
    with_account = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec"]
    with_account += [f'mount --bind {passwd} /etc/passwd; exec "$@"', "sh"]
    for name in ("host", "user"):
        lab.call(*with_account, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name)
    settings = [f"HostKey={keys}/host", f"AuthorizedKeysFile={keys}/user.pub", "StrictModes=no", "UsePAM=no"]
    sshd = [*with_account, "/usr/sbin/sshd", "-ie", "-f", "/dev/null", *(f"-o{line}" for line in settings)]
    port = lab.serve(lambda connection: subprocess.run([*lab.enter, *sshd], stdin=connection, stdout=connection))
    lab.write("known", "git.test " + (keys / "host.pub").read_text())
    manifest = {
        "egress": [{"host": "git.test", "ports": [22], "connect": f"127.0.0.1:{port}"}],
        "secrets": [{"name": "KEY", "from": {"file": str(keys / "user")}, "deliver": "file"}],
    }
    ssh = 'export GIT_SSH_COMMAND="ssh -i $KEY_FILE -o UserKnownHostsFile=$PWD/known"; '
    lab.task(ssh + PUSH.format(f"git@git.test:{remote}"), manifest=manifest)
    assert lab.host(f"git -C {remote} log --format=%s") == "two\nfirst\n"


def test_npm_installs_from_a_registry(lab, site):
    archive = io.BytesIO()
    files = {"package.json": '{"name": "@acme/greet", "version": "1.0.0"}', "index.js": "console.log('hello')"}
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    dist = {"tarball": "https://a.cdn.test/greet.tgz", "shasum": hashlib.sha1(archive.getvalue()).hexdigest()}
    listing = {"name": "@acme/greet", "dist-tags": {"latest": "1.0.0"}}
    listing["versions"] = {"1.0.0": {**json.loads(files["package.json"]), "dist": dist}}
    site.pages["/@acme%2fgreet"] = lambda request: request.reply(json.dumps(listing).encode())
    site.pages["/greet.tgz"] = lambda request: request.reply(archive.getvalue())
    lab.write("package.json", "{}")
    lab.write(".npmrc", "registry=https://api.test/\naudit=false\nfund=false\nupdate-notifier=false\n")
    manifest = {"egress": site.entries(methods=["GET"], paths=["/@acme%2f*"]) + site.entries("*.cdn.test")}
    result = lab.task("npm install --silent @acme/greet; node -e 'require(\"@acme/greet\")'", manifest=manifest)
    assert result["stdout"] == "hello\n" and result["denials"] == []
    assert "node_modules/@acme/greet/index.js" in [change["path"] for change in result["changes"]]
