"""A pytest plug-in for `scripts/test sanitizers`: a test fails if any of remand's processes made a report during it.

The layout of the file is `Reports` in reports.cpp.
"""
import struct
from pathlib import Path

import pytest

REPORTS = Path(__file__).parent.parent / "reports"
VICTIM_BYTES = 56
# Parts of ids. These fail ASan's own system calls, bound remand's memory or stack, or read all of that memory.
NOT_UNDER_ASAN = """
    test_faults.py test_a_flood_costs_the_server_bounded_memory test_a_tree_that_is_too_deep
    test_no_process_of_the_sandbox_has_the_value_in_its_memory
""".split()


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not any(name in item.nodeid for name in NOT_UNDER_ASAN)]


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
