"""The servers at the far side of the gateway."""
import hashlib
import json
import socket
import ssl
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from harness import PATIENCE

NAMES = "DNS:api.test,DNS:other.test,DNS:*.cdn.test,DNS:xn--bcher-kva.test,IP:127.0.0.2"


def make_certificates(folder, names=NAMES):
    """An authority, and a certificate of its issue for the names."""

    def request(name, *more):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / f"{name}.key"]
        argv = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", folder / f"{name}.pem", *more]
        subprocess.run(argv, check=True, capture_output=True)

    request("authority", "-addext", "keyUsage=critical,keyCertSign")
    issuer = ["-CA", folder / "authority.pem", "-CAkey", folder / "authority.key"]
    request("server", *issuer, "-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "authority.pem", context


class Handler(BaseHTTPRequestHandler):
    """Answers with the request as JSON, unless the site has a page of its own for the path."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def reply(self, body=b"", status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, chunks):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def answer(self):
        self.server.requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers))
        for prefix, page in self.server.pages.items():
            if self.path.startswith(prefix):
                return page(self)
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        self.reply(
            json.dumps({"path": self.path, "headers": dict(self.headers), "sha256": digest.hexdigest()}).encode()
        )


class Site:
    """A web server, with TLS and without."""

    def __init__(self, lab, address="127.0.0.1", ports=(0, 0), names=NAMES):
        self.ca, context = make_certificates(lab.root, names)
        self.requests = []
        self.pages = {}

        def handle_tls(connection):
            with context.wrap_socket(connection, server_side=True) as secured:
                Handler(secured, None, self)

        self.port = lab.serve(lambda connection: Handler(connection, None, self), address, ports[0])
        self.tls_port = lab.serve(handle_tls, address, ports[1])

    def entries(self, host="api.test", **more):
        """The egress entries that lead a name's ports 80 and 443 here."""
        return [
            {"host": host, "ports": [80], "connect": f"127.0.0.1:{self.port}", **more},
            {"host": host, "ports": [443], "connect": f"127.0.0.1:{self.tls_port}", "ca": self.ca, **more},
        ]

    def seen(self):
        return [f"{request.method} {request.path}" for request in self.requests]


class NameServer:
    """The lab's resolver. It has an IPv4 address for each known name, and never answers about `slow`."""

    def __init__(self, lab, known, slow=None):
        self.known, self.slow = known, slow
        self.asked = []
        self.socket = lab.socket(port=53, kind=socket.SOCK_DGRAM)
        threading.Thread(target=self.run, daemon=True).start()

    def run(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, asker = received
            labels, at = [], 12
            while query[at]:
                labels.append(query[at + 1 : at + 1 + query[at]].decode())
                at += 1 + query[at]
            name, wants_ipv4 = ".".join(labels), query[at + 2] == 1
            self.asked.append(name)
            answer = b""
            if wants_ipv4 and name in self.known:
                answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(self.known[name])
            header = struct.pack("!5H", 0x8180 if name in self.known else 0x8183, 1, bool(answer), 0, 0)
            if name != self.slow:
                self.socket.sendto(query[:2] + header + query[12 : at + 5] + answer, asker)


def read_head(connection):
    """A request's head, less the empty line that ends it."""
    head, stream = b"", connection.makefile("rb", 0)
    while (line := stream.readline()) != b"\r\n":
        if not line:
            raise ConnectionAbortedError
        head += line
    return head


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def wait_for(event):
    assert event.wait(PATIENCE)
