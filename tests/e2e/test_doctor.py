"""Hosts that say no, each made from namespaces of the test's own."""
import json

import pytest

IN_A_CONTAINER = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
IN_A_CONTAINER += ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--symlink", "usr/bin", "/bin"]
IN_A_CONTAINER += ["--bind", "/var/tmp", "/var/tmp", "--dev", "/dev", "--proc", "/proc", "--dir", "/.dockerenv"]


def refusal(box, *host):
    """The failed check of `doctor` on that host, once `run` has refused there for the same reason."""
    report = json.loads(box.call(*host, "remand", "doctor", "--json", status=1).stdout)
    [failed] = [check for check in report["checks"] if check["status"] == "failed"]
    run = box.call(*host, "remand", "run", "--mount", f"{box.root}:write-through", "-c", "touch ../ran", status=125)
    assert failed["remedy"] in run.stderr and not (box.root / "ran").exists()
    return failed


def test_a_working_host(box):
    report = box.json("doctor")
    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and checks["task"]["status"] == checks["overlay"]["status"] == "ok"
    assert (checks["cgroup"]["status"], checks["cgroup"]["remedy"]) == ("gap", "Unset REMAND_CGROUP")
    assert report["enforcement"] == box.task("true")["enforcement"]
    assert "Sandboxes work here" in box.remand("doctor").stdout and len(box.json("ls")) == 1


@pytest.mark.parametrize("kind, check", [("user", "user_namespace"), ("pid", "namespaces"), ("net", "network")])
def test_a_sysctl_that_allows_no_namespace(box, kind, check):
    # Each user namespace has its own copy of these.
    limit = f'echo 0 > /proc/sys/user/max_{kind}_namespaces; exec "$@"'
    failed = refusal(box, "unshare", "-r", "sh", "-ec", limit, "sh")
    assert (failed["name"], failed["layer"]) == (check, "sysctl")
    assert f"sysctl -w user.max_{kind}_namespaces=" in failed["remedy"]


def test_a_container_with_a_masked_proc(box):
    box.call(*IN_A_CONTAINER, "remand", "doctor")
    failed = refusal(box, *IN_A_CONTAINER, "--ro-bind", "/dev/null", "/proc/keys")
    assert failed["layer"] == "masked-proc" and "--security-opt systempaths=unconfined" in failed["remedy"]


def test_a_container_with_a_seccomp_filter(box):
    failed = refusal(box, *IN_A_CONTAINER, "probe", "without-user-namespaces")
    assert failed["layer"] == "seccomp" and "--security-opt seccomp=unconfined" in failed["remedy"]


def test_a_sandbox_around_remand(box):
    report = json.loads(box.inside("remand doctor --json", manifest={"syscalls": "nested"}, status=1))
    assert report["checks"][-1]["layer"] == "outer-sandbox"


def test_the_apparmor_profile_names_this_copy(box):
    folder = box.host("dirname $(command -v remand)").strip()
    profile = box.remand("doctor", "--apparmor-profile").stdout
    assert f"profile remand {folder}/remand" in profile and "userns," in profile
