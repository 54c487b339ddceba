"""Granted hosts can be reached by any program, nothing else can, and each denial says what would lift it."""
import json
import os
import signal
import socket
import threading
import time
import urllib.parse
from pathlib import Path

import pytest
from harness import wait_until
from lab import denied, gateway_of
from servers import NameServer, Site, echo, read_head, wait_for
from tiers import by_tier

pytest_plugins = ["network_fixtures"]

PING = "bash -c 'exec 3<>/dev/tcp/{}/{}; echo ping >&3; head -1 <&3'"


def extended(lab, manifest, grant):
    return {"extends": [str(lab.manifest(manifest)[1]), str(lab.manifest(grant)[1])]}


@pytest.mark.boundary
def test_only_a_granted_name_is_reached_and_no_other_is_looked_up(lab):
    port = lab.serve(echo)
    resolver = NameServer(lab, {"db.test": "127.0.0.1", "other.test": "127.0.0.1"})
    manifest = {"egress": [{"host": "db.test", "ports": [port], "addresses": ["127.0.0.1"]}]}
    result = lab.task(f"{PING.format('db.test', port)}; {PING.format('other.test', port)}", manifest=manifest, status=1)
    assert result["stdout"] == "ping\n"
    assert denied(result) == [("resolve", "other.test")]
    assert set(resolver.asked) == {"db.test"}
    [connect] = lab.audit(result, "connect")
    assert (connect["host"], connect["address"]) == ("db.test", f"127.0.0.1:{port}")
    [ending] = lab.audit(result, "disconnect")
    assert (ending["uploaded"], ending["downloaded"]) == (5, 5)
    assert {record["name"] for record in lab.audit(result, "resolve")} == {"db.test"}


def test_no_query_of_any_type_leaves(lab):
    resolver = NameServer(lab, {})
    program = """
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
asker.connect(("127.0.0.1", 53))
asker.send(b"junk")
for name in (b"\\4leak\\4test", b"\\3api\\4test", b"\\10api.test"):
    for kind in (1, 28, 16, 15, 33, 65, 255):
        asker.send(b"id\\1\\0\\0\\1" + bytes(6) + name + bytes([0, 0, kind, 0, 1]))
        print(asker.recv(512)[3] & 15, end="")
"""
    result = lab.python(program, "--allow-host", "api.test")
    assert result["stdout"] == by_tier("00", guest="33") + "3" * 5 + "0" * 7 + "3" * 7
    assert resolver.asked == []
    assert [(d["target"], d["count"]) for d in result["denials"]] == [("leak.test", 7), ("api\\046test", 7)]


def test_without_egress_the_user_is_told_why_and_the_flag_lifts_it(lab):
    Site(lab, ports=(80, 443))
    done = lab.remand("run", "--", "curl", "-s", "http://api.test/", status=6)
    assert (
        "remand: denied resolve api.test: no egress entry grants this name. To allow it, use --allow-host api.test or "
        'add to the manifest: {"egress":["api.test"]}\n'
    ) in done.stderr
    # The lab has only its loopback, so the name needs one grant more.
    lab.name("api.test")
    result = lab.task("curl -s http://api.test/", "--allow-host", "api.test")
    [denial] = result["denials"]
    assert "127.0.0.1, which is not a public address" in denial["reason"] and denial["reason"] in result["stdout"]
    assert json.loads(lab.inside("curl -fs http://api.test/x", manifest=denial["grant"]))["path"] == "/x"


@pytest.mark.parametrize("host", ["db.test", "127.0.0.2", "127.0.0.1", "::1"])
def test_a_refused_connection_is_a_denial_whose_grant_lifts_it(lab, host):
    port = lab.serve(echo, host.replace("db.test", "127.0.0.1"))
    lab.name("db.test")
    manifest = {"egress": [{"host": "db.test", "ports": [1, port + 1], "addresses": ["127.0.0.1"]}]}
    result = lab.task(PING.format(host, port), manifest=manifest, status=1)
    assert "Connection refused" in result["stderr"]
    [denial] = result["denials"]
    assert (denial["action"], denial["target"]) == ("connect", f"{host.replace('::1', '127.0.0.1')}:{port}")
    assert [record["grant"] for record in lab.audit(result, "deny")] == [denial["grant"]]
    assert lab.inside(PING.format(host, port), manifest=extended(lab, manifest, denial["grant"])) == "ping\n"


def test_waiting_for_a_server_of_its_own_is_no_denial_and_udp_is_one(lab):
    result = lab.task("bash -c ': </dev/tcp/127.0.0.1/9; echo >/dev/udp/127.0.0.2/123'")
    assert [(d["target"], d["reason"]) for d in result["denials"]] == [
        ("127.0.0.2:123", "only TCP can leave the sandbox, and this was UDP")
    ]


@pytest.mark.boundary
def test_every_address_ends_at_the_sandboxs_own_loopback(lab):
    routes = lab.inside("ip -o route show table all").splitlines()
    assert all(" dev lo " in route and route.startswith(("local ", "broadcast ")) for route in routes)
    assert sum(route.startswith("local default") for route in routes) == 2


def test_wildcards_and_internationalised_names(lab, site):
    manifest = {"egress": site.entries("*.cdn.test") + site.entries("BÜCHER.test.")}
    hosts = ["a.cdn.test", "A.b.CDN.test", "xn--bcher-kva.test", "cdn.test", "badcdn.test", "a.cdn.test.evil.test"]
    result = lab.task("\n".join(f"curl -fso /dev/null {host} || true" for host in hosts), manifest=manifest)
    assert [record["host"] for record in lab.audit(result, "request")] == [host.lower() for host in hosts[:3]]
    assert denied(result) == [("resolve", host) for host in hosts[3:]]


@pytest.mark.parametrize(
    "client",
    [
        PING.format("db.test", "$PORT"),
        "python3 client.py",
        """node -e 'net.connect(process.env.PORT, "db.test").end("ping\\n").pipe(process.stdout)'""",
    ],
    ids=["bash", "python", "node"],
)
def test_a_look_up_and_its_connection_need_one_grant(lab, client):
    port = lab.serve(echo)
    resolver = NameServer(lab, {"db.test": "127.0.0.1"})
    program = f"import socket; s = socket.create_connection(('db.test', {port})); s.send(b'ping\\n')"
    lab.write("client.py", program + "; print(s.recv(5).decode(), end='')")
    [denial] = lab.task(client, "--env", f"PORT={port}", status=1)["denials"]
    assert (denial["target"], denial["grant"]) == ("db.test", {"egress": [{"host": "db.test", "ports": [port]}]})
    assert resolver.asked == []
    denial["grant"]["egress"][0]["addresses"] = ["127.0.0.1"]
    assert lab.inside(client, "--env", f"PORT={port}", manifest=denial["grant"]) == "ping\n"


def test_a_look_up_that_no_connection_follows_is_denied_too(lab):
    result = lab.task("python3 -c 'import socket; socket.gethostbyname(\"api.test\")' || true")
    assert [denial["grant"] for denial in result["denials"]] == [{"egress": ["api.test"]}]


def test_the_hosts_names_for_its_loopback_lead_to_the_sandboxs(lab):
    lab.name("App.test www.app.test # comment.test")
    lab.name("six.test", "::1")
    lab.name("second.test", "127.0.5.5")
    lab.name("blocked.test", "0.0.0.0")
    script = "for name in app www.app six second; do getent hosts $name.test | cut -d ' ' -f 1; done"
    assert lab.inside(script) == lab.host(script) == "127.0.0.1\n127.0.0.1\n::1\n127.0.5.5\n"
    result = lab.task("getent hosts tenant.localhost; ! getent hosts blocked.test; ! getent hosts comment.test")
    assert denied(result) == [("resolve", "blocked.test"), ("resolve", "comment.test")]


def test_a_name_under_arpa_can_be_granted_and_a_reverse_look_up_is_no_denial(lab):
    result = lab.task("getent hosts nas.home.arpa; ! getent hosts 127.0.0.2", "--allow-host", "nas.home.arpa")
    assert result["stdout"].startswith("127.128.") and result["denials"] == []


def test_a_star_grants_public_hosts_only(lab):
    site = Site(lab, ports=(80, 443))
    lab.name("intranet.test")
    result = lab.task("curl -sw '%{http_code}' -o /dev/null intranet.test", "--allow-host", "*")
    assert result["stdout"] == "403" and site.requests == []
    assert denied(result) == [("connect", "intranet.test:80")]
    assert "every public host" in lab.remand("explain", "--allow-host", "*").stdout


def test_an_ipv6_upstream_and_a_client_that_asks_for_configured_addresses(lab):
    port = lab.serve(echo, "::1")
    lab.name("six.test", "::1")
    program = f"""
import socket
[found] = socket.getaddrinfo("six.test", {port}, socket.AF_INET, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
client = socket.create_connection(found[4])
client.sendall(b"no newline")
print(client.recv(100))
"""
    result = lab.python(program, manifest={"egress": [{"host": "six.test", "ports": [port], "addresses": ["::1"]}]})
    assert result["stdout"] == "b'no newline'\n"
    assert lab.audit(result, "connect")[0]["address"] == f"[::1]:{port}"


def test_it_works_with_ipv6_off(lab, site):
    port = lab.serve(echo)
    manifest = lab.manifest({"egress": site.entries(), "ports": {"host": [port]}})
    script = f"curl -fs https://api.test/; {PING.format('localhost', port)}"
    without_ipv6 = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
first_argument_is_inet6 = (ctypes.c_uint64 * 3)(4 << 32, 10, 0)
call = seccomp.seccomp_syscall_resolve_name(b"socket")
assert seccomp.seccomp_rule_add_array(rules, 0x50000 | 97, call, 1, first_argument_is_inet6) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
    done = lab.call("python3", "-c", without_ipv6, "remand", "run", *manifest, "-c", script)
    assert '"path": "/"' in done.stdout and "ping\n" in done.stdout


def test_a_server_inside_can_have_a_granted_port(lab):
    port = lab.serve(lambda connection: connection.sendall(b"outside"))
    program = f"""
import socket
own = socket.create_server(("0.0.0.0", {port}))
print(socket.create_connection(("db.test", {port})).recv(100))
own.close()
own = socket.create_server(("0.0.0.0", {port}))
socket.create_connection(("127.0.0.1", {port})).sendall(b"inside")
print(own.accept()[0].recv(100))
"""
    manifest = {"egress": [{"host": "db.test", "ports": [port], "connect": "127.0.0.1"}]}
    assert lab.python(program, manifest=manifest)["stdout"] == "b'outside'\nb'inside'\n"


def test_what_is_sent_just_before_the_exit_still_arrives(lab):
    received = []
    port = lab.serve(lambda connection: received.append(connection.makefile("rb").read()))
    for _ in range(5):
        lab.task(f"exec bash -c 'echo last >/dev/tcp/127.0.0.1/{port}'", manifest={"ports": {"host": [port]}})
    wait_until(lambda: received == [b"last\n"] * 5)


def test_a_name_that_differs_from_the_granted_one_is_refused(lab, site):
    manifest = {"egress": site.entries()}
    front = "--connect-to other.test::api.test:"
    result = lab.task(
        f"""
        curl -fso /dev/null https://api.test/first
        curl -s {front} https://other.test/ || echo refused
        curl -s -w '%{{http_code}}\\n' -o /dev/null http://api.test/second --next -s -H 'Host: other.test' api.test
        bash -c 'exec 3<>/dev/tcp/api.test/80; printf g >&3; sleep 0.1
                 printf "et / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n" >&3 && cat <&3' || echo cut
        """,
        manifest=manifest,
    )
    assert result["stdout"].startswith("refused\n200\nremand: denied connect api.test:80: the Host header is")
    assert result["stdout"].endswith("cut\n")
    assert 'TLS server name is "other.test"' in result["denials"][0]["reason"]
    assert site.seen() == ["GET /first", "GET /second"]


def test_tls_without_a_rule_passes_untouched(lab, site):
    script = "openssl s_client -connect api.test:443 </dev/null 2>/dev/null | grep ^issuer"
    assert "authority" in lab.inside(script, manifest={"egress": site.entries()}).split()[-1]
    assert "remand" not in lab.inside(script, manifest={"egress": site.entries()})
    assert "remand sandbox" in lab.inside(script, manifest={"egress": site.entries(methods=["GET"])})


def test_a_slow_host_gets_all_that_was_sent_before_the_exit(lab):
    has_ended = threading.Event()
    received = []

    def read_late(connection):
        wait_for(has_ended)
        received.append(len(connection.makefile("rb").read()))

    port = lab.serve(read_late)
    lab.task(
        f"exec bash -c 'head -c 500000 /dev/zero >/dev/tcp/127.0.0.1/{port}'", manifest={"ports": {"host": [port]}}
    )
    has_ended.set()
    wait_until(lambda: received == [500000])


def test_a_host_that_reads_slowly_gets_more_than_the_kernel_holds_for_it(lab):
    received = []

    def read_slowly(connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        wait_until((lab.workspace / "sent").exists)
        time.sleep(1.5)
        received.append(len(connection.makefile("rb").read()))

    port = lab.serve(read_slowly)
    # It fills every buffer on the way, and leaves.
    program = f"""
import select, socket
client, sent = socket.create_connection(("127.0.0.1", {port})), 0
client.setblocking(False)
while select.select([], [client], [], 0.3)[1]:
    sent += client.send(bytes(65536))
open("sent", "w").write(str(sent))
"""
    lab.python(program, manifest={"ports": {"host": [port]}, "workspace": {"mode": "write-through"}})
    assert wait_until(lambda: received) == [int((lab.workspace / "sent").read_text())]


def test_an_error_page_of_the_proxy_does_not_show_its_password(lab):
    def proxy(client):
        head = read_head(client)
        page = head + urllib.parse.quote(head, safe="").encode()
        client.sendall(b"HTTP/1.1 503 Unavailable\r\nContent-Length: %d\r\n\r\n%s" % (len(page), page))

    env = {"HTTP_PROXY": f"http://user:p%40ssw@127.0.0.1:{lab.serve(proxy)}"}
    page = lab.inside("curl -s http://api.test/", "--allow-host", "api.test", env=env)
    assert page.count("Proxy-Authorization") == 2 and "dXNlcjpwQHNz" not in page


def test_traffic_chains_through_the_callers_proxy(lab, site):
    heads = []

    def proxy(client):
        heads.append(read_head(client).decode())
        if not heads[-1].startswith("CONNECT"):
            return client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nplain")
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        server = lab.connect(site.tls_port)

        def copy(source, sink):
            while data := source.recv(65536):
                sink.sendall(data)

        threading.Thread(target=copy, args=[server, client], daemon=True).start()
        copy(client, server)

    url = f"http://user:p%40ss@127.0.0.1:{lab.serve(proxy)}"
    env = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": ".cdn.test"}
    hosts = [{"host": "api.test", "ca": site.ca}, {"host": "other.test", "ca": site.ca, "methods": ["GET"]}]
    script = "curl -fs https://api.test/a https://other.test/b http://api.test/c http://a.cdn.test/ || env"
    result = lab.task(script, "--allow-host", "a.cdn.test", manifest={"egress": hosts}, env=env)
    assert site.seen() == ["GET /a", "GET /b"] and "plain" in result["stdout"]
    assert [head.split(" HTTP")[0] for head in heads] == [
        "CONNECT api.test:443",
        "CONNECT other.test:443",
        "GET http://api.test:80/c",
    ]
    assert all("Proxy-Authorization: Basic dXNlcjpwQHNz" in head for head in heads)
    assert "PATH=" in result["stdout"] and "PROXY" not in result["stdout"]
    traced = lab.task("curl -s -X TRACE http://api.test/", manifest={"egress": hosts}, env=env)
    assert "the proxy's password" in traced["stdout"] and not any(head.startswith("TRACE") for head in heads)
    refused = lab.remand("run", "--allow-host", "api.test", "true", env={"HTTPS_PROXY": "socks5://a.test"}, status=125)
    assert "HTTPS_PROXY names a kind of proxy" in refused.stderr


def test_a_host_that_cannot_be_reached_is_explained(lab):
    manifest = lab.manifest({"egress": [{"host": "api.test", "connect": "127.0.0.1:9"}]})
    done = lab.remand("run", *manifest, "--", "curl", "-s", "https://api.test", status=35)
    assert "remand: cannot reach api.test:443: 127.0.0.1:9: Connection refused\n" in done.stderr


def test_published_and_host_ports(lab):
    host_port = lab.serve(echo)
    manifest = {"ports": {"publish": [3000, {"inside": 3001, "host": 4001}], "host": [host_port]}}
    serve = "socket.create_server(address, family=family)"
    lab.write(
        "serve.py",
        f"""
import socket
servers = [{serve} for address, family in ((("127.0.0.1", 3000), 2), (("::1", 3001), 10))]
print("listening", flush=True)
for server in servers:
    server.accept()[0].sendall(b"from %d" % server.getsockname()[1])
input()
""",
    )
    running = lab.start(f"{PING.format('localhost', host_port)}; python3 serve.py", manifest=manifest)
    assert running.stdout.readline() + running.stdout.readline() == "ping\nlistening\n"
    assert [lab.connect(port).recv(100) for port in (3000, 4001)] == [b"from 3000", b"from 3001"]
    with pytest.raises(ConnectionRefusedError):
        lab.connect(3000, "127.0.0.2")
    taken = lab.remand("run", *lab.manifest(manifest), "--", "echo", "ran", status=125)
    assert "127.0.0.1:3000 on the host, for ports.publish: Address already in use" in taken.stderr and not taken.stdout
    running.communicate("\n")
    assert running.returncode == 0


@pytest.mark.parametrize("rules", [{}, {"methods": ["GET", "POST"]}], ids=["passed", "read"])
@pytest.mark.parametrize("budget", ["upload", "download"])
def test_byte_budgets(lab, site, budget, rules):
    site.pages["/big"] = lambda request: request.reply(bytes(2 << 20))
    lab.write("big", bytes(2 << 20))
    script = "curl -fs https://api.test/" + ("big -o big" if budget == "download" else " --data-binary @big")
    within = lab.task(script, manifest={"egress": site.entries(**rules), "budgets": {budget: "3MiB"}})
    assert 2 << 20 < within["network"][f"{budget}_bytes"] < 3 << 20
    manifest = {"egress": site.entries(**rules), "budgets": {budget: "1MiB"}}
    over = lab.task(script + " || sleep 600", manifest=manifest, status=124)
    assert (over["outcome"], over["budget"], over["enforcement"][budget]) == ("over_budget", budget, "gateway")
    assert over["network"][f"{budget}_bytes"] <= 1 << 20


def test_the_sizes_of_chunks_count_as_upload(lab, site):
    program = "import http.client\nclient = http.client.HTTPConnection('api.test')\n"
    program += "client.request('POST', '/', iter([b'x'] * 1000))\nclient.getresponse().read()"
    assert lab.python(program, manifest={"egress": site.entries()})["network"]["upload_bytes"] > 6000


def test_the_cap_on_connections(lab):
    port = lab.serve(echo)
    program = f"""
import socket
kept = []
for _ in range(3):
    try:
        kept.append(socket.create_connection(("127.0.0.1", {port})))
        kept[-1].sendall(b".")
        print(kept[-1].recv(1))
    except ConnectionError:
        print("reset")
"""
    manifest = {"ports": {"host": [port]}, "budgets": {"connections": 2}}
    result = lab.python(program, manifest=manifest)
    assert result["stdout"].split() == ["b'.'", "b'.'", "reset"]
    lifted = extended(lab, manifest, result["denials"][0]["grant"])
    assert lab.python(program, manifest=lifted)["stdout"].split() == ["b'.'"] * 3


def test_slow_and_malformed_peers_stall_nobody_else(lab, site):
    forever = threading.Event()
    site.pages["/flood"] = lambda request: request.stream(iter(lambda: bytes(65536), None))
    site.pages["/junk"] = lambda request: request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n")
    silent = lab.serve(lambda connection: forever.wait())
    NameServer(lab, {"fast.test": "127.0.0.1"}, slow="slow.test")
    egress = site.entries(methods=["GET"]) + site.entries("other.test")
    egress += [{"host": "silent.test", "connect": f"127.0.0.1:{silent}", "methods": ["GET"]}, "slow.test"]
    egress += [{"host": "fast.test", "ports": [site.port], "addresses": ["127.0.0.1"]}]
    program = f"""
import os, socket, ssl, subprocess
context, kept = ssl.create_default_context(), []
def start(host, port, first, secure=False):
    client = socket.create_connection((host, port))
    kept.append(context.wrap_socket(client, server_hostname=host) if secure else client)
    kept[-1].sendall(first)
for _ in range(10):
    for host in ("api.test", "other.test"):
        for first in (b"", b"\\x16\\3\\1\\2\\0\\1", b"\\x16" + os.urandom(500), b"GET / HTTP/1.1\\r\\nHo"):
            start(host, 443, first)
        for path in (b"flood", b"junk"):
            start(host, 443, b"GET /%s HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n" % (path, host.encode()), secure=True)
    start("silent.test", 443, b"GET / HTTP/1.1\\r\\nHost: silent.test\\r\\n\\r\\n", secure=True)
    start("slow.test", 80, b"GET / HTTP/1.1\\r\\nHost: slow.test\\r\\n\\r\\n")
urls = ["https://api.test/junk", "https://api.test/", "https://other.test/", "http://fast.test:{site.port}/"]
subprocess.run(["curl", "-sm", "20", "-w", "%{{stderr}}%{{http_code}} ", *urls])
"""
    result = lab.python(program, manifest={"egress": egress})
    forever.set()
    assert result["stderr"] == "502 200 200 200 "
    assert result["network"]["gateway"] == "used"


def test_a_flood_of_denials_takes_bounded_room(lab):
    program = """
import socket
for number in [0] * 50 + list(range(1200)):
    try:
        socket.gethostbyname(f"n{number}.test")
    except OSError:
        pass
socket.socket().connect_ex(("127.0.0.2", 9))
"""
    result = lab.python(program)
    assert len(result["denials"]) == 1001 and result["denials"][0]["count"] == 51
    assert result["denials_omitted"] == 200 and ("connect", "127.0.0.2:9") in denied(result)
    assert len(lab.audit(result, "deny")) + lab.audit(result, "omitted")[0]["denials"] == 1251


def test_a_task_that_never_connects_has_no_gateway(lab, site):
    manifest = {"egress": site.entries(methods=["GET"])}
    running = lab.start("echo ready; read line; getent hosts api.test; read line", manifest=manifest)
    running.stdout.readline()
    assert gateway_of(running) is None
    print(file=running.stdin)
    assert running.stdout.readline().startswith("127.128.")
    gateway = gateway_of(running)
    running.kill()
    wait_until(lambda: not os.path.exists(f"/proc/{gateway}/status") or "zombie" in status_of(gateway)["State"])


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def test_when_the_gateway_dies_the_network_is_closed(lab, site):
    fetch = "curl -so /dev/null -w '%{http_code}\\n'"
    script = f"{fetch} api.test; read line; {fetch} api.test; {fetch} -H 'Host: api.test' 127.128.0.1"
    running = lab.start(script, manifest={"egress": site.entries()})
    assert running.stdout.readline() == "200\n"
    gateway = gateway_of(running)
    status = status_of(gateway)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
    os.kill(gateway, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{gateway}"))
    output, errors = running.communicate("\n")
    assert output == "000\n000\n" and len(site.requests) == 1
    assert "remand: the gateway died, and the network was closed from then on: it was killed by signal 9" in errors
    assert json.loads(lab.result_file.read_text())["network"]["gateway"] == "died"


@pytest.mark.as_root
def test_roots_gateway_is_not_root(lab, site):
    secrets = [
        {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]},
        {"name": "KEY", "from": {"env": "RAW"}, "deliver": "file"},
    ]
    script = 'curl -fso /dev/null -H "Authorization: $TOKEN" https://api.test/; cat $KEY_FILE; echo; read line'
    env = {"REAL": "the-real-value", "RAW": "the-raw-value"}
    running = lab.start(script, manifest={"egress": site.entries(), "secrets": secrets}, env=env)
    assert running.stdout.readline() == "the-raw-value\n"
    assert site.requests[0].headers["Authorization"] == "the-real-value"
    status = status_of(gateway_of(running))
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert int(status["CapPrm"], 16) == 1 << 10, "only CAP_NET_BIND_SERVICE"
    running.communicate("\n")
