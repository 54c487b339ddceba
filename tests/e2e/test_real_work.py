"""Ordinary programs, which nobody should have to leave the sandbox for."""
import json

import pytest
from harness import kinds

PYTHON_FEATURES = """
import asyncio, multiprocessing, os, pty, socket
from multiprocessing import shared_memory

async def talk(start, connect):
    server = await start(lambda reader, writer: writer.write(b"hello"))
    reader, _ = await connect(server.sockets[0].getsockname())
    return await reader.readexactly(5)

def test_pools():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    shared_memory.SharedMemory(create=True, size=10).unlink()

def test_unix_sockets():
    for path in ("/tmp/s", "in-workspace", "\\0abstract"):
        start = lambda serve: asyncio.start_unix_server(serve, path)
        assert asyncio.run(talk(start, asyncio.open_unix_connection)) == b"hello"

def test_loopback():
    start = lambda serve: asyncio.start_server(serve, "localhost", 0)
    assert asyncio.run(talk(start, lambda address: asyncio.open_connection(*address[:2]))) == b"hello"
    assert socket.gethostbyname(socket.gethostname()).startswith("127.")

def test_ptys():
    master, slave = pty.openpty()
    os.write(slave, b"x")
    assert os.read(master, 1) == b"x"
"""
CHROMIUM = "chromium --headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run"


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_a_cmake_project_builds_and_tests(box, profile):
    lists = (
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(p p.c)\nenable_testing()\nadd_test(p p)\n"
    )
    box.repository({"CMakeLists.txt": lists, "p.c": "int main(void) { return 0; }\n"})
    result = box.task("cmake -B out; cmake --build out -j2; ctest --test-dir out", manifest={"syscalls": profile})
    assert "100% tests passed" in result["stdout"] and kinds(result)["out/p"] == "added"


def test_a_python_test_run(box):
    box.write("test_features.py", PYTHON_FEATURES)
    assert "4 passed" in box.inside("/usr/bin/python3 -m pytest -q")


def test_an_offline_npm_test(box):
    box.write("package.json", json.dumps({"name": "p", "version": "1.0.0", "scripts": {"test": "node t.js"}}))
    box.write("t.js", "require('fs').promises.readFile('t.js').then(() => console.log('passed'))")
    assert "passed" in box.inside("npm test --offline")


def test_debuggers_work_on_children(box):
    assert "exited with 0" in box.inside("strace -f true 2>&1")
    assert "exited normally" in box.inside("gdb -q -nx -batch -ex run /bin/true")


@pytest.mark.parametrize("profile, flag", [("default", "--no-sandbox"), ("nested", "")])
def test_headless_chromium(box, profile, flag):
    box.write("page.html", "<script>document.write(6 * 7)</script>")
    assert "<body>42" in box.inside(f"{CHROMIUM} {flag} --dump-dom page.html", manifest={"syscalls": profile})


def test_bubblewrap_needs_the_nested_profile(box):
    script = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev echo nested"
    assert box.inside(script, manifest={"syscalls": "nested"}) == "nested\n"
    assert "namespace" in box.task(script, status=1)["stderr"]
