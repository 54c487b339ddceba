"""The gateway beside a socat relay, what 1,000 connections hold, and what unused egress adds to a start."""

import json
import os
import re
import socket
import ssl
import statistics
import subprocess
import sys
import threading
from pathlib import Path

from fixtures import rerun_without_network
from peers import bubblewrap
from timing import Contender, race

PLAIN_PORT, TLS_PORT = 8080, 8443
TRANSFER_BYTES = 1 << 30
ROUNDS = 5
CONNECTIONS = 1000

HOLD_CONNECTIONS = f"""
import resource, socket, ssl
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
context = ssl.create_default_context()
kept = []
for _ in range({CONNECTIONS}):
    kept.append(context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test"))
    kept[-1].sendall(b"GET /100000 HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
    kept[-1].recv(100)
print("open", flush=True)
input()
"""


def answer(connection: socket.socket, context: ssl.SSLContext | None) -> None:
    """GET /N gives N bytes. The connection is then kept until the client closes it."""
    block = memoryview(os.urandom(1 << 16) * 16)
    try:
        with context.wrap_socket(connection, server_side=True) if context else connection as peer:
            size = int(peer.recv(4096).split()[1][1:])
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
            for sent in range(0, size, len(block)):
                peer.sendall(block[: size - sent])
            del block
            peer.recv(1)
    except OSError:
        pass


def serve(port: int, context: ssl.SSLContext | None) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=CONNECTIONS)

    def accept() -> None:
        while True:
            threading.Thread(target=answer, args=(listener.accept()[0], context), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def make_certificate(scratch: Path) -> ssl.SSLContext:
    argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    argv += ["-subj", "/CN=api.test", "-addext", "subjectAltName=DNS:api.test", "-keyout", "key.pem", "-out", "ca.pem"]
    subprocess.run(argv, cwd=scratch, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(scratch / "ca.pem", scratch / "key.pem")
    return context


def sandboxes(scratch: Path) -> dict[str, list[str]]:
    """The start of a remand command line, for each way in which a host can be granted."""
    tls: dict[str, object] = {"host": "api.test", "ports": [443], "connect": f"127.0.0.1:{TLS_PORT}", "ca": "ca.pem"}
    secret = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}
    manifests: dict[str, object] = {
        "none": {},
        "port": {"ports": {"host": [PLAIN_PORT]}},
        "passed": {"egress": [tls]},
        "rules": {"egress": [dict(tls, methods=["GET"])]},
        "secret": {"egress": [tls], "secrets": [secret]},
        "database": {"egress": ["db.test:5432"]},
    }
    for name, manifest in manifests.items():
        (scratch / f"{name}.json").write_text(json.dumps(manifest))
    run = ["remand", "run", "-q", "-C", str(scratch / "project"), "-m"]
    return {name: [*run, str(scratch / f"{name}.json"), "--"] for name in manifests}


def compare_throughput(title: str, clients: dict[str, list[str]]) -> None:
    """Takes turns. curl times itself, so the sandbox's start is left out. Ratios are to the first."""
    samples: dict[str, list[float]] = {name: [] for name in clients}
    for _ in range(ROUNDS):
        for name, argv in clients.items():
            report = ["-fsS", "-o", "/dev/null", "-w", "%{speed_download}"]
            samples[name].append(float(subprocess.check_output(argv + report, stdin=subprocess.DEVNULL)) / 2**20)
    print(f"\n{title}, {TRANSFER_BYTES >> 30} GiB with curl ({ROUNDS} rounds)")
    medians = {name: statistics.median(speeds) for name, speeds in samples.items()}
    for name, median in medians.items():
        print(f"  {name:<44} median {median:7.0f} MiB/s   {median / next(iter(medians.values())):5.2f}x")


def measure_throughput(scratch: Path, inside: dict[str, list[str]]) -> None:
    relays = [
        subprocess.Popen(
            ["socat", f"-b{size}", f"TCP-LISTEN:{port + offset},bind=127.0.0.1,fork", f"TCP:127.0.0.1:{port}"]
        )
        for port in (PLAIN_PORT, TLS_PORT)
        # The first is socat's default.
        for offset, size in ((1, 8192), (2, 262144))
    ]

    def plain(port: int) -> list[str]:
        return ["curl", f"http://127.0.0.1:{port}/{TRANSFER_BYTES}"]

    secure = ["curl", f"https://api.test/{TRANSFER_BYTES}"]

    def secure_at(port: int) -> list[str]:
        return [*secure, "--cacert", str(scratch / "ca.pem"), "--connect-to", f"::127.0.0.1:{port}"]

    patiently = ["--retry", "5", "--retry-connrefused"]
    try:
        compare_throughput(
            "Plain TCP",
            {
                "socat": plain(PLAIN_PORT + 1) + patiently,
                "socat with a 256 KiB buffer": plain(PLAIN_PORT + 2) + patiently,
                "gateway": inside["port"] + plain(PLAIN_PORT),
                "no relay": plain(PLAIN_PORT),
            },
        )
        compare_throughput(
            "TLS",
            {
                "socat": secure_at(TLS_PORT + 1),
                "socat with a 256 KiB buffer": secure_at(TLS_PORT + 2),
                "gateway, passed through": inside["passed"] + secure,
                "gateway, terminated for a rule": inside["rules"] + secure,
                "gateway, terminated and scrubbed": inside["secret"] + secure,
                "no relay": secure_at(TLS_PORT),
            },
        )
    finally:
        for relay in relays:
            relay.kill()
            relay.wait()


def gateway_peak_mib(sandbox: list[str]) -> float:
    argv = [*sandbox, sys.executable, "-c", HOLD_CONNECTIONS]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        assert supervisor.stdout is not None and supervisor.stdout.readline() == b"open\n"
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children").read_text().split()
        status = Path(f"/proc/{children[-1]}/status").read_text()
        supervisor.communicate(b"\n")
    found = re.search(r"remand-gateway.*VmHWM:\s+(\d+)", status, re.DOTALL)
    assert found is not None
    return int(found[1]) / 1024


def measure(scratch: Path) -> None:
    (scratch / "project").mkdir()
    os.environ["REAL"] = "tok-4f9a71c2e8b35d06a1f7c94e2b68d053"
    serve(PLAIN_PORT, None)
    serve(TLS_PORT, make_certificate(scratch))
    inside = sandboxes(scratch)
    look_up = ["getent", "hosts", "api.test"]
    contenders = [
        Contender("bubblewrap with an overlay", bubblewrap(scratch / "project", scratch)),
        Contender("remand run, no egress", inside["none"] + ["true"]),
        Contender("egress and a secret, unused", inside["secret"] + ["true"]),
        Contender("egress to a port above 1023, unused", inside["database"] + ["true"]),
        Contender("egress and a secret, one look-up", inside["secret"] + look_up),
    ]
    race("Start to exit", contenders, rounds=200, warm_up=10)
    measure_throughput(scratch, inside)
    print(f"\nThe gateway's peak resident size with {CONNECTIONS:,} TLS connections open")
    for title, name in (("passed through", "passed"), ("terminated", "secret")):
        print(f"  {title:<44} {gateway_peak_mib(inside[name]):5.1f} MiB")


def run(scratch: Path) -> None:
    rerun_without_network(__file__, scratch)


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
