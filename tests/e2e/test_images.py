"""Sandboxes on an image: what they see, root, set-ups, live sandboxes, and the rules that restrict them."""
import json
import os
import shutil
import signal

import pytest
from examples import claims, play, replaced
from harness import kinds, wait_until, write
from image_fixtures import (
    BUSYBOX,
    DEBIAN,
    file,
    layer,
    make_layout,
    serve_apt_repository,
    stored,
    tiny_folder,
    tiny_image,
)
from tiers import by_tier

pytest_plugins = ["network_fixtures", "live_fixtures"]

TIERS = pytest.mark.parametrize("tier", ["namespaces", "gvisor"])


@TIERS
def test_the_image_is_the_system_and_the_workspace_is_as_always(box, tier):
    name, digest = tiny_image(box, env=["PATH=/opt/tools:/bin", "KEPT=image", "CHOSEN=image", "HOME=/root"])
    box.repository({"old": "old\n"})
    box.write(".env", "API_TOKEN=4f9a71c2e8b35d06a1f7c94e2b68d053\n")
    write(box.home / ".npm/cached")
    script = """
        cat /etc/os-release; echo $PATH $KEPT $CHOSEN $HOME $(id -u); test $(id -un) = $USER
        for path in /usr/bin/python3 ~/.npm; do test ! -e $path; done
        if grep -q 4f9a71 .env || touch /etc/new; then exit 1; fi
        touch ~/own /tmp/own; mv old new; echo x > .git/hooks/pre-commit
    """
    result = box.task(script, "--image", name, "--env", "CHOSEN=manifest", "--isolation", tier)
    assert result["stdout"] == f"ID=tiny\n/opt/tools:/bin image manifest {box.home} {os.getuid()}\n"
    assert result["image"] == {"reference": name, "digest": digest} and kinds(result) == {"new": "renamed"}
    assert any(flag["holds"] for change in result["changes"] for flag in change["flags"])


@TIERS
def test_an_image_needs_no_shell_and_no_c_library(box, live, tier):
    program = BUSYBOX.read_bytes()
    write(box.root / "bare/echo", program, 0o755)
    flags = ["--image", f"dir:{box.root}/bare", "--isolation", tier]
    assert box.remand("run", *flags, "--", "/echo", "alone").stdout == "alone\n"
    live.start(*flags)
    live.remand("fs write", "note", input="written")
    assert live.remand("fs read", "note").stdout == "written" and live.changes() == {"note": "added"}


# The calls with which apk starts a package's script.
AS_APK = """
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char** words) {
  puts(fchdir(open(words[count - 1], O_RDONLY)) == 0 && chroot(".") == 0 ? "entered" : "refused");
}
"""


@TIERS
def test_root_on_musl_may_enter_its_own_root_and_no_other(box, tier):
    box.write("enter.c", AS_APK)
    box.host("musl-gcc -o enter enter.c")
    name = tiny_folder(box, {"etc/apk/world": ""})
    (box.root / "rootfs/lib").mkdir()
    shutil.copy(box.host("echo /lib/ld-musl-*.so.1").strip(), box.root / "rootfs/lib")
    for user, first in (("root", "entered"), ("caller", "refused")):
        result = box.task("./enter /; ./enter /etc", manifest={"image": name, "user": user, "isolation": tier})
        assert result["stdout"] == f"{first}\nrefused\n" and "preload" not in result["stderr"]


def test_a_change_to_an_image_in_the_workspace_is_held(box):
    tiny_folder(box, name="work/system")
    result = box.task("touch system/bin/planted plain", "--image", "dir:system")
    held = {change["path"] for change in result["changes"] if any(flag["holds"] for flag in change["flags"])}
    assert held == {"system/bin/planted"}


@TIERS
def test_root_writes_a_system_that_is_thrown_away(box, tier):
    manifest = {"image": tiny_folder(box, {"opt/tool/file": ""}), "user": "root", "isolation": tier}
    script = """
        echo $(id -u) $(id -un) $HOME; test ! -e /app; test -e /opt/tool; grep -q Test ~/.gitconfig
        mkdir /app; echo x >> /etc/os-release; mv /opt/tool /opt/moved; touch ~/own
        echo made > made; chown 33:33 made /app
        echo nobody:x:65534:65534::/:/bin/sh >> /etc/passwd; su nobody -c 'echo still here'
    """
    for _ in range(2):
        result = box.task(script, manifest=manifest)
        assert result["stdout"] == "0 root /root\nstill here\n" and kinds(result) == {"made": "added"}
    assert "/etc/os-release" in result["discarded"]
    assert "/root/notes" in box.remand("run", *box.manifest(manifest), "-c", "touch /etc/new ~/notes").stderr
    box.remand("apply", result["id"])
    assert (box.workspace / "made").stat().st_uid == os.getuid()
    assert box.audit(result, "start")[0]["uid"] == os.getuid()


@pytest.mark.boundary
def test_no_guard_is_weaker_for_root(box):
    shown = write(box.root / "shown/file", "host").parent
    manifest = {"image": tiny_folder(box), "user": "root", "mounts": [str(shown)], "hide": ["secret"]}
    box.write("secret", "hidden")
    attempts = [
        f"echo x > {shown}/file",
        f"mount -o remount,rw {shown}",
        f"umount {shown}",
        "cat secret",
        f"ls {box.state}",
        "mknod /null c 1 3",
        "unshare -U true",
        "chroot /bin /busybox true",
        "hostname other",
        "ip link set lo down",
        # On gVisor it can be read, and has nothing but HOME.
        by_tier("cat /proc/1/environ", gvisor="grep -zv ^HOME=/$ /proc/1/environ"),
    ]
    script = "".join(f"if ({attempt}) 2>/dev/null; then echo '{attempt}'; fi\n" for attempt in attempts)
    result = box.task(script + f"cat {shown}/file; grep -c '^Cap[EPB].*:.0*$' /proc/self/status", manifest=manifest)
    assert result["stdout"] == "host3\n" and (shown / "file").read_text() == "host"


@pytest.mark.as_root
def test_a_caller_who_is_root_gets_the_same(box):
    manifest = {"image": tiny_image(box)[0], "user": "root", "setup": ["mkdir -m 700 /app; echo kept > /app/file"]}
    result = box.task("cat /app/file; touch /app/more made", manifest=manifest)
    assert result["stdout"] == "kept\n" and kinds(result) == {"made": "added"}
    assert {path.lstat().st_uid for path in (box.state / "images/trees").glob("*/root/**/*")} == {0}


def test_a_denied_write_points_to_root(box):
    result = box.task("touch /etc/new", "--image", tiny_folder(box), status=1)
    (denial,) = result["denials"]
    assert denial["target"] == "/etc/new" and '"user": "root"' in denial["reason"]
    for lacking in ({"user": "root"}, {"setup": ["true"]}):
        assert "needs an image" in box.task("true", manifest=lacking, status=125)["error"]["message"]


@TIERS
def test_a_setup_runs_once_with_the_network_and_without_the_project(lab, site, tier):
    lab.write("project")
    name = tiny_folder(lab, {"gone/file": "", "emptied/old": "", "changed": "before\n"})
    setup = [
        "printf 'GET /tool HTTP/1.0\\r\\nHost: api.test\\r\\n\\r\\n' | nc api.test 80 > /fetched",
        "rm -r /gone /emptied && mkdir /emptied && echo after > /changed",
        f"test ! -e {lab.workspace}/project && ! env | grep -e TOKEN -e OWN && ! grep -r Test /root && id -u > /who",
    ]
    secret = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}
    manifest = {"image": name, "setup": setup, "egress": site.entries(), "secrets": [secret], "isolation": tier}
    manifest["env"] = {"set": {"OWN": "1"}}
    script = "cat /who /changed; test -s /fetched; test ! -e /gone; ls /emptied"
    for _ in range(2):
        assert lab.inside(script, manifest=manifest, env={"REAL": "a-value-of-some-length"}) == "0\nafter\n"
    assert len(site.requests) == 1
    assert lab.inside("cat /changed; ls /gone", "--image", name) == "before\nfile\n"
    assert lab.json("image", "ls")["images"][0]["setups"][0]["setup"] == setup
    first, second = (lab.state / "images/trees").glob("*/root/bin/busybox")
    assert first.samefile(second)


def test_a_setup_that_went_on_past_a_denial_runs_again_with_other_grants(lab, site):
    fetch = "printf 'GET / HTTP/1.0\\r\\nHost: api.test\\r\\n\\r\\n' | nc api.test 80 > /fetched || true"
    manifest = {"image": tiny_folder(lab), "setup": fetch}

    def start(manifest):
        done = lab.remand("run", *lab.manifest(manifest), "--", "head", "-c", "4", "/fetched")
        return done.stdout, "setting up" in done.stderr

    assert [start(manifest), start(manifest)] == [("", True), ("", False)]
    granted = {**manifest, "egress": site.entries()}
    assert [start(granted), start({**manifest, "egress": ["other.test"]})] == [("HTTP", True), ("HTTP", False)]
    digest = lab.json("image", "ls")["images"][0]["digest"]
    assert lab.json("image", "rm", "--setups", digest[7:19])["setups"] == 2 and len(stored(lab, "trees")) == 1
    assert start(granted) == ("HTTP", True)


def test_a_setup_that_fails_or_is_killed_keeps_nothing(box):
    name = tiny_folder(box)
    for setup, budgets, words in (
        (["touch /half; echo the reason >&2; exit 7", "echo later"], {}, ["status 7", "| the reason"]),
        (["sleep 1000"], {"wall": "200ms"}, ["status 124"]),
    ):
        error = box.task("true", manifest={"image": name, "setup": setup, "budgets": budgets}, status=125)["error"]
        assert all(word in error["message"] for word in words) and "later" not in error["message"]
        assert len(stored(box, "trees")) == 1 and stored(box, "work") == []
    flags = box.manifest({"image": name, "setup": "touch /half; sleep 1000"})
    with box.spawn("remand", "run", *flags, "--", "true") as running:
        wait_until(lambda: list(box.state.glob("images/work/*/*/*/layers/0/upper/half")))
        running.send_signal(signal.SIGKILL)
    wait_until(lambda: box.remand("gc") and stored(box, "work") == [])
    assert len(stored(box, "trees")) == 1 and box.json("ls", "--all") == []


@TIERS
def test_a_live_sandbox_keeps_and_rewinds_its_system(box, lives, tier):
    live = lives()
    name = tiny_folder(box, {"opt/old/file": "old\n"})
    live.start(manifest={"image": name, "user": "root", "isolation": tier})
    live.sh("echo one > /etc/state; echo one > /run/state; echo one >> /etc/hosts; echo one > work")
    assert " /etc/state\n" in live.remand("log").stdout
    live.remand("checkpoint", "first")
    live.sh("echo two > /etc/state; rm -r /opt/old /run/state; echo two > /etc/hosts; echo two > work")
    live.remand("rewind", "first")
    look = "cat /etc/state /run/state work /opt/old/file; tail -n 1 /etc/hosts"
    assert live.sh(look) == "one\none\none\nold\none\n"
    live.remand("stop")
    write(box.root / "rootfs/newer")
    live.start()
    assert live.sh(look + "; test ! -e /newer") == "one\none\none\nold\none\n" and live.changes() == {"work": "added"}
    box.remand("clone", "k", "--key", "copy")
    assert lives("copy").sh(look) == "one\none\none\nold\none\n"
    live.start("--update", "--env", "A=1")
    for other in ({"setup": "true"}, {"user": "caller"}):
        flags = box.manifest({"image": name, "user": "root", "isolation": tier, **other})
        assert "would lose that" in live.remand("start", "--update", *flags, status=125).stderr
    assert live.sh(look + "; test ! -e /newer") == "one\none\none\nold\none\n"


def test_an_update_changes_a_system_that_is_untouched(box, live):
    manifest = {"image": tiny_folder(box), "user": "root"}
    live.start(manifest=manifest)
    live.sh("echo kept > work")
    live.start("--update", manifest={**manifest, "setup": "echo new > /new"})
    assert live.sh("cat work /new") == "kept\nnew\n"


def test_no_update_moves_a_sandbox_from_gvisor_to_an_emulator(box, live):
    live.start("--isolation", "gvisor")
    flags = box.manifest({"isolation": "microvm", "microvm": {"emulate": True}})
    assert "an emulator is weaker" in live.remand("start", "--update", *flags, status=125).stderr


@pytest.mark.boundary
@pytest.mark.parametrize("user", ["caller", "root"])
def test_a_path_can_be_granted_later(box, live, user):
    live.start(manifest={"image": tiny_folder(box), "user": user})
    write(box.root / "data/file", "granted\n")
    live.remand("grant", "--mount", box.root / "data")
    assert live.sh(f"cat {box.root}/data/file; ! touch {box.root}/data/new") == "granted\n"


@claims("docs/images.md", "Install packages")
def test_apt_installs_through_the_egress_rules(lab, site, example):
    serve_apt_repository(lab, site)
    sources = layer({"etc/apt/sources.list": "deb [trusted=yes] https://api.test/ /\n", "etc/.wh.motd": ""})
    make_layout(lab.root / "debian", [DEBIAN.read_bytes(), sources])
    # With paths, the gateway reads the requests, and apt must trust it.
    egress = json.dumps(site.entries(paths=["/**"]), default=str)
    changes = {"debian:12": f"oci:{lab.root}/debian", '["apt.example"]': egress, "ripgrep": "greet"}
    manifest = json.loads(replaced(example, changes))
    assert lab.inside("greet; id -un greeter; test ! -e /etc/motd", manifest=manifest) == "hello\ngreeter\n"

    del manifest["setup"]
    script = "apt-get -qq update; apt-get -qq install greet >&2; greet"
    assert lab.inside(script, manifest={**manifest, "isolation": "gvisor"}) == "hello\n"
    refused = lab.task(
        "apt-get -o Acquire::Retries=0 update; apt-get install greet", manifest={**manifest, "egress": []}, status=100
    )
    assert any("api.test" in denial["target"] for denial in refused["denials"])


def test_the_trust_bundle_is_at_each_distributions_place(lab, site):
    places = ["etc/ssl/cert.pem", "etc/ssl/ca-bundle.pem", "etc/pki/tls/certs/ca-bundle.crt"]
    name, _ = tiny_image(lab, dict.fromkeys(places, file("the image's")), env=["SSL_CERT_FILE=/etc/own.pem"])
    script = "".join(f"cmp $SSL_CERT_FILE /{place}\n" for place in [*places, "etc/ssl/certs/ca-certificates.crt"])
    lab.task(script + "grep -q BEGIN $SSL_CERT_FILE", manifest={"image": name, "egress": site.entries(paths=["/**"])})
    assert lab.inside("cat /etc/ssl/cert.pem", "--image", name) == "the image's"


def test_a_ceiling_restricts_images_root_and_setups(box):
    allowed, other = tiny_folder(box, name="allowed"), tiny_folder(box, {"other": ""}, "other")
    digest = box.json("image", "pull", other)["digest"]
    ceiling = write(box.root / "ceiling.json", json.dumps({"image": [allowed], "user": "caller", "setup": ["true"]}))
    box.env["REMAND_CEILING"] = str(ceiling)
    box.task("true", manifest={"image": allowed, "setup": ["true"]})
    for manifest in ({"image": other}, {"image": digest}, {"user": "root"}, {"setup": ["false"]}):
        assert box.task("true", manifest={"image": allowed, **manifest}, status=125)["error"]["code"] == "above_ceiling"
    assert "ceiling" in box.remand("image", "pull", other, status=125).stderr
    # An allowed name does not lead to another image in the store.
    assert (
        box.task("true", manifest={"image": allowed, "image_digest": digest}, status=125)["error"]["code"] == "damaged"
    )
    write(ceiling, json.dumps({"mounts": [{"path": str(box.workspace), "mode": "cow"}]}))
    assert box.task("true", "--image", allowed, status=125)["error"]["code"] == "above_ceiling"


@claims("docs/images.md", "Restrict images")
@pytest.mark.parametrize(
    "image, passes",
    [
        ("registry.example/base/node:22", True),
        ("debian:12", True),
        ("debian:13", False),
        ("debian:12@sha256:" + "1" * 64, False),
        ("registry.example.test/base/node", False),
    ],
)
def test_patterns_of_images(box, example, image, passes):
    env = {"REMAND_CEILING": str(write(box.root / "ceiling.json", example))}
    done = box.remand("explain", "--image", image, env=env, status=0 if passes else 125)
    assert (image if passes else "ceiling") in done.stdout + done.stderr


def test_a_policy_requires_an_image(box):
    allowed = tiny_folder(box)
    demand = {"id": "pinned", "when": {"context.job": "ci"}, "image": [allowed]}
    manifest = {"policies": [str(write(box.root / "policy.json", json.dumps({"require": [demand]})))]}
    box.task("true", "--context", "job=ci", "--image", allowed, manifest=manifest)
    box.task("true", "--context", "job=other", manifest=manifest)
    for flags in ([], ["--image", "dir:/absent"]):
        error = box.task("true", "--context", "job=ci", *flags, manifest=manifest, status=125)["error"]
        assert "requires an image among" in error["message"]


def test_explain_counts_another_image_as_a_change(box):
    def widened(before, after):
        answer = box.json("explain", *box.manifest(after), "--since", box.manifest(before)[1], status=None)
        return [change["key"] for change in answer["widened"]]

    base = {"image": "registry.example/app:1"}
    assert widened(base, {"image": "docker://registry.example/app:1"}) == []
    assert widened(base, {"image": "registry.example/app:2"}) == widened({}, base) == ["image"]
    assert widened(base, {**base, "user": "root", "setup": ["true"]}) == ["setup", "user"]
    assert widened({"isolation": "microvm"}, {"isolation": "gvisor"}) == ["isolation"]
    assert widened({"isolation": "gvisor"}, {"isolation": "microvm", "microvm": {"emulate": True}}) == ["isolation"]
    assert widened({"isolation": "gvisor"}, {"isolation": "microvm"}) == []
    chosen = box.json("explain", *box.manifest({"host": {"caches": True}}), "--image", base["image"])["manifest"]
    assert chosen["host"] == {"toolchains": False, "caches": True}


DEV_CONTAINER = """\ufeff// As an editor saves it.\r
{
  "name": "app", "image": "registry.example/node:${localEnv:VERSION:22}",
  "containerEnv": {"MODE": "dev", "DATA": "${containerWorkspaceFolder}/data", "KEY": "${localEnv:AWS_SECRET}"},
  "remoteEnv": {"MODE": "remote", "N": 3},
  "appPort": "8000:8001",
  "forwardPorts": [3000, "localhost:9229", "db:5432", 80],
  "initializeCommand": "touch ran", "postCreateCommand": "touch ran",
  "mounts": ["source=/,target=/host,type=bind"], "x\\n\\"mounts\\": [\\"/\\"],": 1,
}
"""


def test_init_takes_the_image_of_a_dev_container_and_nothing_of_the_hosts(box):
    box.write(".devcontainer/devcontainer.json", DEV_CONTAINER)
    said = box.remand("init").stderr
    for left_out in ("KEY", "DATA", "db:5432", "port 80", "initializeCommand", "postCreateCommand", "mounts"):
        assert left_out in said
    manifest = box.json("explain")["manifest"]
    assert (manifest["image"], manifest["user"]) == ("registry.example/node:22", "root")
    assert manifest["env"] == {"set": {"MODE": "remote", "N": "3"}, "pass": []}
    assert (
        manifest["ports"]["publish"] == [3000, 9229, {"inside": 8001, "host": 8000}]
        and manifest["mounts"] == []
        and "setup" not in manifest
    )
    assert not (box.workspace / "ran").exists()


@pytest.mark.parametrize("content", ['{"build": {"dockerfile": "Dockerfile"}}', '{"image": "dir:/etc"}', "{", "[]"])
def test_init_says_why_it_takes_no_image(box, content):
    box.write(".devcontainer.json", content)
    answer = box.json("init")
    assert answer["image"] is None and answer["left_out"][0].startswith("all of it: ")
    assert "image" not in box.json("explain")["manifest"]


@claims("docs/images.md", "Images")
def test_the_first_example(box, example):
    name, _ = tiny_image(box)
    play(box, replaced(example, {"debian:12": name}))
