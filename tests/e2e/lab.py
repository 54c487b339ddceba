"""A network for one test: a namespace with a loopback and nothing else, in which remand runs and the test's own
servers listen. The servers are threads of the test, on sockets that were made inside."""
import os
import socket
import subprocess
import sys
import threading

from harness import Box, write

# Holds the namespaces, and makes a bound socket for each request.
KEEPER = """
import socket, subprocess, sys
channel = socket.socket(fileno=0)
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for name in ("resolv.conf", "hosts"):
    subprocess.run(["mount", "--bind", f"{sys.argv[1]}/{name}", f"/etc/{name}"], check=True)
channel.send(b"ready")
while request := channel.recv(100).decode():
    kind, address, port = request.split()
    made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, int(kind))
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind((address, int(port)))
    socket.send_fds(channel, [b"."], [made.fileno()])
    made.close()
"""


class Lab(Box):
    """A Box whose processes all run in the test's own network."""

    def __init__(self, root):
        super().__init__(root)
        self.sockets = []
        self.processes = []
        self.hosts = write(root / "etc/hosts", "127.0.0.1 localhost\n")
        write(root / "etc/resolv.conf", "nameserver 127.0.0.1\nsearch search.test\noptions timeout:30 attempts:1\n")
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        is_root = os.getuid() == 0
        user = [] if is_root else ["--user", "--map-current-user", "--keep-caps"]
        with theirs:
            argv = ["unshare", *user, "--net", "--mount", sys.executable, "-ISc", KEEPER, root / "etc"]
            self.keeper = subprocess.Popen(argv, stdin=theirs)
        assert self.channel.recv(100) == b"ready"
        user = [] if is_root else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self.keeper.pid}", *user, "--net", "--mount"]

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for made in self.sockets:
            try:
                made.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass
            made.close()
        self.channel.close()
        self.keeper.wait()

    def spawn(self, *argv, **options):
        self.processes.append(super().spawn(*self.enter, "env", "-C", self.workspace, *argv, **options))
        return self.processes[-1]

    def call(self, *argv, **options):
        return super().call(*self.enter, "env", "-C", self.workspace, *argv, **options)

    def socket(self, address="127.0.0.1", port=0, kind=socket.SOCK_STREAM):
        self.channel.send(f"{int(kind)} {address} {port}".encode())
        self.sockets.append(socket.socket(fileno=socket.recv_fds(self.channel, 1, 1)[1][0]))
        return self.sockets[-1]

    def connect(self, port, address="127.0.0.1"):
        client = self.socket(address)
        client.connect((address, port))
        return client

    def name(self, host, address="127.0.0.1"):
        """Makes the lab's own resolver know a name."""
        with self.hosts.open("a") as file:
            file.write(f"{address} {host}\n")

    def serve(self, handle, address="127.0.0.1", port=0):
        """Calls `handle` in a thread with each connection, and returns the port."""
        listener = self.socket(address, port)
        listener.listen(4096)

        def run(connection):
            with connection:
                try:
                    handle(connection)
                except OSError:
                    pass

        def accept():
            try:
                while True:
                    threading.Thread(target=run, args=[listener.accept()[0]], daemon=True).start()
            except OSError:
                pass

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    def python(self, program, *flags, **options):
        """The result of a Python program in a sandbox."""
        self.write("program.py", program)
        return self.task("exec python3 program.py", *flags, **options)

    def start(self, script, *flags, manifest, **options):
        """A running sandbox, with its result going to `self.result_file`."""
        self.result_file = self.root / "result.json"
        argv = ["remand", "run", *self.manifest(manifest), "--result", self.result_file, *flags, "-c", script]
        return self.spawn(*argv, text=True, bufsize=1, **options)


def gateway_of(supervisor):
    """The process id of a running remand's gateway, or None."""
    with open(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children") as children:
        for child in children.read().split():
            with open(f"/proc/{child}/comm") as name:
                if name.read() == "remand-gateway\n":
                    return int(child)
    return None


def denied(result):
    return [(denial["action"], denial["target"]) for denial in result["denials"]]
