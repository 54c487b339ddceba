"""A client of `remand mcp` that writes the protocol by hand, so that it can also write it wrongly."""
import itertools
import json
import queue
import re
import threading

from harness import PATIENCE

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


class Client:
    def __init__(self, box, *flags, stateless=False, capabilities=None, **options):
        self.process = box.spawn("remand", "mcp", *flags, **options)
        self.ids = itertools.count(1)
        self.inbox = queue.Queue()
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        self.meta = {VERSION: "2026-07-28", CAPABILITIES: capabilities or {}} if stateless else {}
        if stateless:
            self.opening = self.request("server/discover")["result"]
        else:
            opening = {"protocolVersion": "2025-11-25", "capabilities": capabilities or {}}
            self.opening = self.request("initialize", **opening)["result"]
            self.send({"method": "notifications/initialized"})

    def read(self):
        for line in self.process.stdout:
            self.inbox.put(line)

    def write(self, data):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def receive(self):
        return json.loads(self.inbox.get(timeout=PATIENCE))

    def begin(self, method, meta=None, **params):
        number = next(self.ids)
        self.send({"id": number, "method": method, "params": {**params, "_meta": {**self.meta, **(meta or {})}}})
        return number

    def request(self, method, **params):
        number = self.begin(method, **params)
        response = self.receive()
        assert response["id"] == number, response
        return response

    def begin_call(self, tool, meta=None, **arguments):
        return self.begin("tools/call", meta, name=tool, arguments=arguments)

    def call(self, tool, fails=False, **arguments):
        return text_of(self.request("tools/call", name=tool, arguments=arguments), fails)

    def sh(self, command, **arguments):
        """What the command printed, without the server's closing notes."""
        text = self.call("execute_command", command=command, **arguments)
        return text[: text.rindex("[exit code")]

    def background(self, command):
        return int(re.search(r"pid (\d+)", self.call("execute_command", command=command, background=True))[1])

    def close(self):
        if self.process.stdin:
            self.process.stdin.close()
            self.process.stdin = None
            self.reader.join(PATIENCE)
            self.process.wait(PATIENCE)
        return self.process.returncode


def text_of(response, fails=False):
    assert response["result"]["isError"] == fails, response
    return response["result"]["content"][0]["text"]
