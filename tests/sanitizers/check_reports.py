"""A pytest plug-in for `scripts/test sanitizers`: a test fails if any of remand's processes made a report during it.

The layout of the file is `Reports` in reports.cpp.
"""
import struct
from pathlib import Path

import pytest

REPORTS = Path(__file__).parent.parent / "reports"
VICTIM_BYTES = 56


def take_reports():
    with REPORTS.open("r+b") as file:
        file.seek(VICTIM_BYTES)
        text = file.read(struct.unpack("Q", file.read(8))[0])
        file.seek(VICTIM_BYTES)
        file.write(bytes(8))
    return text.decode(errors="replace")


def choose_victim(name):
    with REPORTS.open("r+b") as file:
        file.write(name.encode().ljust(VICTIM_BYTES, b"\0"))


@pytest.fixture(autouse=True)
def no_reports():
    yield
    if text := take_reports():
        pytest.fail(text, pytrace=False)
