"""The .deb under lintian and dpkg, with a stand-in for AppArmor. tests/package/check runs this in a private root."""
import os
import shutil
from pathlib import Path

import pytest
from harness import write

pytestmark = pytest.mark.as_root

DEB = os.environ["DEB"]
PROFILE = Path("/etc/apparmor.d/remand")
SHIPPED = Path("/usr/share/remand/remand.apparmor")


@pytest.fixture
def dpkg(box):
    assert Path("/run/private-root").exists()
    shutil.rmtree("/etc/apparmor.d/abi", ignore_errors=True)
    yield lambda *arguments: box.call("dpkg", "--force-overwrite", *arguments)
    box.call("dpkg", "--purge", "remand", "stand-in")
    PROFILE.unlink(missing_ok=True)


def apparmor(box, abi="4.0", parses=True, enabled=True, loads=True):
    """A package of an AppArmor whose parser notes what it is asked to do to the kernel."""
    tree = box.root / "stand-in"
    control = "Package: stand-in\nVersion: 1\nArchitecture: all\nMaintainer: t <t@remand.test>\nDescription: test\n"
    write(tree / "DEBIAN/control", control)
    write(tree / "etc/apparmor.d/abi" / abi)
    write(tree / "usr/local/sbin/aa-enabled", f"#!/bin/sh\nexit {int(not enabled)}\n", 0o755)
    parser = f'[ "$1" != --skip-kernel-load ] || exit {int(not parses)}\necho "$1" >> {write(box.root / "kernel")}'
    write(tree / "usr/local/sbin/apparmor_parser", f"#!/bin/sh\n{parser}\nexit {int(not loads)}\n", 0o755)
    box.call("dpkg-deb", "--build", tree)
    return f"{tree}.deb"


def asked(box):
    return (box.root / "kernel").read_text().split()


def test_lintian_has_no_error_and_no_warning(box):
    box.call("lintian", "--allow-root", "--fail-on", "error,warning", DEB, timeout=600)


def test_the_profile_is_loaded_kept_through_an_upgrade_and_unloaded(box, dpkg):
    dpkg("--install", apparmor(box))
    dpkg("--install", DEB)
    assert PROFILE.read_text() == SHIPPED.read_text() and asked(box) == ["--replace"]
    dpkg("--install", DEB)
    assert PROFILE.exists() and asked(box) == ["--replace"] * 2
    dpkg("--remove", "remand")
    assert asked(box)[2:] == ["--remove"] and not PROFILE.exists()
    assert box.host("find /usr/bin /usr/libexec /usr/share -maxdepth 3 -name '*remand*'") == ""


def test_an_apparmor_that_comes_later_gets_the_profile(box, dpkg):
    dpkg("--install", DEB)
    assert not PROFILE.exists()
    dpkg("--install", apparmor(box))
    assert PROFILE.exists() and asked(box) == ["--replace"]


@pytest.mark.parametrize(
    "trait, is_placed", [({"abi": "3.0"}, False), ({"parses": False}, False), ({"enabled": False}, True)]
)
def test_an_apparmor_that_cannot_take_it_is_asked_nothing(box, dpkg, trait, is_placed):
    dpkg("--install", apparmor(box, **trait), DEB)
    assert PROFILE.exists() == is_placed and asked(box) == []


def test_a_kernel_that_refuses_it_fails_no_install(box, dpkg):
    assert "cannot load" in dpkg("--install", apparmor(box, loads=False), DEB).stderr


def test_the_administrators_own_profile_stays(box, dpkg):
    write(PROFILE, "# mine\n")
    assert "stays as it is" in dpkg("--install", apparmor(box), DEB).stderr
    dpkg("--purge", "remand")
    assert PROFILE.read_text() == "# mine\n" and asked(box) == []
