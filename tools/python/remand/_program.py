"""Runs the `remand` program, and turns its failures into errors."""
from __future__ import annotations

import errno
import json
import math
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from ._errors import RemandError, in_python_terms

Path = str | os.PathLike[str]
Command = str | Sequence[Path]

_DOTENV_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "$": "\\$", "\n": "\\n", "\r": "\\r"})


@dataclass
class Request:
    """One command line. Each value is joined to its option, so none can be read as another option."""

    subcommand: str
    options: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    #: Options that name a file, with its content. That keeps it out of the command line, which every user can read.
    documents: list[tuple[str, bytes]] = field(default_factory=list)
    input: bytes | str | None = None

    def add(self, option: str, values: Path | Iterable[Path] | None) -> Request:
        if values is None:
            return self
        for value in values if isinstance(values, Iterable) and not isinstance(values, str) else [values]:
            if not isinstance(value, (str, os.PathLike)):
                raise TypeError(f"{option[2:].replace('-', '_')} takes a string, not {type(value).__name__}")
            self.options.append(f"{option}={os.fspath(value)}")
        return self

    def add_switches(self, **switches: bool) -> Request:
        self.options += [f"--{name.replace('_', '-')}" for name, is_on in switches.items() if is_on]
        return self

    def add_labels(self, labels: Mapping[str, str] | None) -> Request:
        if any("=" in name for name in labels or {}):
            raise ValueError("a label's name cannot contain '='")
        return self.add("--label", [f"{name}={value}" for name, value in (labels or {}).items()])

    def add_command(self, command: Command, env: Mapping[str, str] | None, timeout: float | None) -> Request:
        self.operands = (
            ["/bin/sh", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
        )
        if not self.operands:
            raise ValueError("the command is an empty list")
        if timeout is not None:
            if not 0 < timeout < math.inf:
                raise ValueError(f"timeout is a number of seconds above zero, not {timeout}")
            self.add("--timeout", f"{math.ceil(timeout * 1000)}ms")
        if env:
            self.documents.append(("--env-file", b"".join(_dotenv_line(*pair) for pair in env.items())))
        return self


def _dotenv_line(name: str, value: str) -> bytes:
    if not isinstance(name, str) or not isinstance(value, str):
        raise TypeError(f"env takes strings, and {name!r} has a value of type {type(value).__name__}")
    if not name or set(name) & set("='\n\r\0"):
        raise ValueError(f"{name!r} cannot be the name of a variable")
    if "\0" in value:
        raise ValueError(f"the value of {name} contains a NUL")
    return os.fsencode(f"'{name}'=\"{value.translate(_DOTENV_ESCAPES)}\"\n")


@dataclass(frozen=True)
class Program:
    path: Path
    state_dir: Path | None
    owner: str | None

    @contextmanager
    def launch(self, request: Request, *switches: str) -> Iterator[subprocess.Popen[bytes]]:
        """The running program. An exception in the caller kills it, and remand then kills the command."""
        words = [os.fspath(self.path), request.subcommand, *request.options, *switches]
        words += [] if self.owner is None else [f"--owner={self.owner}"]
        env = None if self.state_dir is None else {**os.environ, "REMAND_STATE_DIR": os.fspath(self.state_dir)}
        with ExitStack() as stack:
            descriptors = []
            for option, content in request.documents:
                document = stack.enter_context(open(os.memfd_create("remand"), "wb"))
                document.write(content)
                document.seek(0)
                descriptors.append(document.fileno())
                words.append(f"{option}=/dev/fd/{document.fileno()}")
            try:
                process = subprocess.Popen(
                    [*words, "--", *request.operands],
                    stdin=subprocess.DEVNULL if request.input is None else subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=descriptors,
                    env=env,
                )
            except OSError as error:
                raise self._cannot_run(error) from error
            stack.enter_context(process)
            # After a KeyboardInterrupt, Popen itself does not wait.
            stack.callback(process.wait)
            stack.callback(process.kill)
            yield process

    def _cannot_run(self, error: OSError) -> RemandError:
        if error.errno == errno.E2BIG:
            return RemandError("the command is longer than Linux allows; pass the long part as `input`", "usage")
        advice = "Install remand, or name the program with remand.Client(program=...)"
        return RemandError(f"cannot run {os.fspath(self.path)}: {error.strerror}. {advice}", "transport")

    def call(self, request: Request, *switches: str) -> subprocess.CompletedProcess[bytes]:
        given = request.input.encode() if isinstance(request.input, str) else request.input
        with self.launch(request, *switches) as process:
            output, errors = process.communicate(given)
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def ask(self, request: Request) -> Any:
        """The JSON answer. Raises the failure that it describes, if it describes one."""
        done = self.call(request, "--json")
        try:
            answer = json.loads(done.stdout)
        except ValueError:
            raise failure_of(done.returncode, done.stderr) from None
        if isinstance(answer, dict) and answer.get("error"):
            raise RemandError(in_python_terms(answer["error"]["message"]), answer["error"]["code"], answer.get("id"))
        return answer


def failure_of(status: int, errors: bytes) -> RemandError:
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return RemandError(f"remand {ending}. {errors[-2000:].decode(errors='replace')}".strip(), "transport")
