"""Pulling images from each kind of source, the store, and images that are damaged or hostile."""
import json
import os
import re
import shutil
import stat
import tarfile

import pytest
from harness import await_empty_trash, processes_with, snapshot, wait_until, write
from image_fixtures import (
    Registry,
    busybox_layer,
    entry,
    file,
    folder,
    layer,
    make_layout,
    stored,
    symlink,
    tiny_folder,
    tiny_image,
)

pytest_plugins = ["network_fixtures", "live_fixtures"]


def refusal(box, image, **options):
    error = box.task("true", "--image", image, status=125, **options)["error"]
    assert stored(box, "work") == []
    return error


def test_a_registry_needs_its_login_and_a_tag_moves_only_at_a_pull(lab):
    registry = Registry(lab)
    first, _ = tiny_image(lab, {"version": "one\n"})
    name, digest = registry.push(first, "team/tiny:1", "--format=v2s2")
    advice = re.search(r"`(skopeo login .*?)`", refusal(lab, name)["message"])[1]
    lab.host(f"{advice} --username ada --password sesame".replace(registry.HOST, "") + f" {registry.HOST}")
    assert refusal(lab, name + "0")["code"] == "not_found"
    result = lab.task("cat /version > seen; ! grep -rs sesame\\|YWRh ~ /etc /run /root", "--image", name)
    assert result["image"] == {"reference": name, "digest": digest}
    assert lab.audit(result, "start")[0]["image"] == result["image"]

    second, _ = tiny_image(lab, {"version": "two\n"}, name="second")
    _, newer = registry.push(second, "team/tiny:1", "--dest-compress-format=zstd")
    assert lab.inside("cat /version", "--image", name) == "one\n"
    assert lab.json("image", "pull", name) == {"version": 1, "reference": name, "digest": newer, "changed": True}
    assert not lab.json("image", "pull", name)["changed"]
    assert lab.inside("cat /version", "--image", name) == "two\n"
    replay = lab.json("replay", result["id"])
    assert replay["replay"]["same"] and replay["image"]["digest"] == digest

    # Another machine has only the bundle and the registry.
    lab.remand("export", result["id"], "-o", lab.root / "bundle")
    elsewhere = {"REMAND_STATE_DIR": str(lab.root / "elsewhere")}
    imported = lab.json("import", lab.root / "bundle", env=elsewhere)["id"]
    replay = lab.json("replay", imported, "-m", "none", "--image", name, env=elsewhere)
    assert replay["replay"]["same"] and replay["image"]["digest"] == digest

    registry.process.kill()
    assert lab.inside("cat /version", "--image", f"{registry.HOST}/team/tiny@{digest}") == "one\n"


def test_the_same_layers_are_stored_once_whichever_way_they_come(box):
    changes = {"etc/.wh.os-release": "", "data/.wh..wh..opq": "", "data/new": "new\n", "version": "two\n"}
    layout, digest = tiny_image(box, {"data/old": "", "version": "one\n"}, changes, env=["FLAVOUR=tiny"])
    box.call("skopeo", "copy", layout, f"docker-archive:{box.root}/saved.tar:tiny:1")
    for name in (layout, "docker-archive:../saved.tar", digest):
        script = "ls /data; cat /version; echo $FLAVOUR; test ! -e /etc/os-release"
        assert box.inside(script, "--image", name) == "new\ntwo\ntiny\n"
    assert len(stored(box, "trees")) == 1
    listed = box.json("image", "ls")["images"]
    assert [image["reference"] for image in listed] == [f"docker-archive:{box.root}/saved.tar", layout]
    assert digest in box.remand("image", "ls").stdout

    assert box.json("image", "rm", layout)["removed"] == [digest]
    assert box.inside("cat /version", "--image", "docker-archive:../saved.tar") == "two\n"
    box.remand("image", "rm", "docker-archive:../saved.tar")
    assert stored(box, "trees") == stored(box, "digests") == stored(box, "names") == []
    assert "image ls" in box.remand("image", "rm", layout, status=125).stderr


def test_a_local_source_is_read_again_when_it_has_changed(box):
    name = tiny_folder(box, {"version": "one\n"})
    os.mkfifo(box.root / "rootfs/fifo")
    first = box.task("cat /version; test ! -e /fifo", "--image", name)
    assert "pulling" not in box.remand("run", "--image", name, "--", "true").stderr
    write(box.root / "rootfs/version", "two\n")
    second = box.task("cat /version", "--image", name)
    assert (first["stdout"], second["stdout"]) == ("one\n", "two\n") and first["image"] != second["image"]
    assert box.json("replay", first["id"])["stdout"] == "one\n"


def slow_umoci(box):
    """The real one, behind a gate. Returns the file that opens the gate."""
    gate = box.root / "gate"
    script = f'#!/bin/sh\nuntil test -e {gate}; do sleep 0.02; done\nexec {shutil.which("umoci")} "$@"\n'
    write(box.root / "bin/umoci", script, 0o755)
    box.env["PATH"] = f"{box.root}/bin:{box.env['PATH']}"
    return gate


def test_a_killed_pull_leaves_nothing_in_use_and_two_pulls_share_one_result(box):
    name, digest = tiny_image(box)
    gate = slow_umoci(box)
    marker = f"{box.root}/bin/umoci"
    with box.spawn("remand", "image", "pull", name) as killed:
        wait_until(lambda: processes_with(marker))
        killed.kill()
    wait_until(lambda: not processes_with(marker))
    assert box.json("image", "ls")["images"] == [] and stored(box, "work") != []

    with box.spawn("remand", "run", "--image", name, "--", "true") as first:
        wait_until(lambda: processes_with(marker))
        with box.spawn("remand", "run", "--image", name, "--", "true") as second:
            assert b"waiting for another pull" in second.stderr.readline()
            gate.touch()
            assert second.wait() == 0 and b"unpacking" not in second.stderr.read()
        assert first.wait() == 0 and b"unpacking" in first.stderr.read()
    assert len(stored(box, "trees")) == 1 and stored(box, "work") == []


def test_gc_and_rm_spare_what_a_sandbox_needs(box, live):
    used, unused, pending = (tiny_folder(box, {"name": name}, name) for name in ("used", "unused", "pending"))
    live.start(manifest={"image": used, "setup": ["echo kept > /kept"]})
    live.remand("stop")
    digest = box.json("image", "pull", unused)["digest"]
    box.task("touch change", "--image", pending)
    live.start()
    live.sh("touch change")
    live.remand("stop")
    assert box.json("gc")["images"] == []
    assert box.json("gc", "--older-than", "0", "--dry-run")["images"] == [digest] and len(stored(box, "trees")) == 4
    assert box.json("gc", "--older-than", "0")["images"] == [digest] and len(stored(box, "trees")) == 3
    assert "remand discard" in box.remand("image", "rm", used, status=125).stderr
    shutil.rmtree(box.root / "used")
    live.start()
    assert live.sh("cat /kept /name") == "kept\nused"

    with box.spawn("remand", "run", "--image", pending, "-c", "echo ready; cat") as running:
        assert running.stdout.readline() == b"ready\n"
        assert "is using" in box.remand("image", "rm", pending, status=125).stderr
    live.remand("stop")
    assert len(box.json("gc", "--older-than", "0", "--unreviewed")["images"]) == 2
    assert stored(box, "trees") == stored(box, "names") == []


def test_symlinks_steer_no_write_and_no_mount(box):
    canary = write(box.root / "canary/file", "untouched").parent
    before = snapshot(canary, times=True)
    top = box.workspace.parts[1]
    links = {name: symlink(canary) for name in ("tmp", "run", "dev", "proc", "root", "mnt", top)}
    links |= {f"etc/{name}": symlink(canary / "file") for name in ("passwd", "resolv.conf", "hosts")}
    planted = {"way": symlink(canary), "way/planted": "x", f"../../../../../../../..{canary}/climbed": "x"}
    name, _ = tiny_image(box, planted, links)
    mounts = [{"path": "/mnt/data", "source": write(box.root / "data/file", "data\n").parent}]
    script = "touch made /tmp/made; cat /mnt/data/file; ! grep -s untouched /etc/passwd /etc/hosts /way/file"
    for user in ("caller", "root"):
        result = box.task(script, manifest={"image": name, "user": user, "mounts": mounts, "setup": "touch /root/x"})
        assert result["stdout"] == "data\n" and [change["path"] for change in result["changes"]] == ["made"]
    assert snapshot(canary, times=True) == before


def test_a_mount_does_not_take_a_linked_folder_away(box):
    name, _ = tiny_image(box, {"usr/lib/needed": "", "lib": symlink("usr/lib")})
    source = write(box.root / "plugin", "plugin\n")

    def with_mount(path):
        return {"image": name, "mounts": [{"path": path, "source": source}]}

    assert "symlink to /usr/lib" in box.task("true", manifest=with_mount("/lib/p"), status=125)["error"]["message"]
    assert box.inside("cat /lib/p /lib/needed", manifest=with_mount("/usr/lib/p")) == "plugin\n"


def test_setuid_bits_devices_and_closed_folders_have_no_effect(box):
    entries = {"setuid": file("", 0o6755), "disk": entry(tarfile.BLKTYPE, devmajor=7, devminor=250, mode=0o666)}
    name, _ = tiny_image(box, {**entries, "closed": folder(0), "closed/file": file("open\n", 0)})
    script = "test ! -u /setuid; test ! -b /disk; ! mknod /node c 1 3; cat /closed/file; touch /closed/new"
    assert box.inside(script, manifest={"image": name, "user": "root"}) == "open\n"
    await_empty_trash(box.state)
    assert not any(path.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID) for path in box.state.rglob("setuid"))


@pytest.mark.parametrize("kind", ["large", "many", "folder"])
def test_an_image_past_the_limit_is_refused(box, kind):
    entries = {"closed": folder(0), "closed/zeros": file(bytes(2**24))}
    if kind == "many":
        entries = {f"empty/{number}": "" for number in range(2500)}
    name = (
        tiny_folder(box, {"zeros": bytes(2**24)}) if kind == "folder" else tiny_image(box, entries, compress=True)[0]
    )
    message = refusal(box, name, env={"REMAND_IMAGE_LIMIT": "8MiB"})["message"]
    assert "larger than the limit of 8" in message and stored(box, "trees") == []
    box.task("true", "--image", name, env={"REMAND_IMAGE_LIMIT": "64MiB"})


def test_a_wrong_architecture_and_a_bad_digest_are_named(box):
    name, _ = tiny_image(box, architecture="s390x", name="foreign")
    assert "linux/s390x" in refusal(box, name)["message"]
    name, digest = tiny_image(box, {"note": "genuine"})
    pinned = box.task("true", manifest={"image": name, "image_digest": "sha256:" + "0" * 64}, status=125)
    assert f"its digest is {digest}" in pinned["error"]["message"]
    for blob in (box.root / "image/blobs/sha256").iterdir():
        blob.write_bytes(blob.read_bytes().replace(b"genuine", b"altered"))
    error = refusal(box, name)
    assert error["code"] == "damaged" and "digest" in error["message"] and stored(box, "trees") == []


def test_an_image_cannot_plant_its_files_under_the_layers_of_another(box):
    genuine = [busybox_layer(), layer({"note": "genuine"})]
    for name, layers in {"swapped": [genuine[0], layer({"note": "planted"})], "short": genuine[:1]}.items():
        make_layout(box.root / name, layers, claimed=genuine)
        assert refusal(box, f"oci:{box.root / name}")["code"] == "damaged"
    assert stored(box, "trees") == []


def test_the_workspace_chooses_neither_the_source_nor_the_programs(box):
    name = tiny_folder(box, {"private": "x"})
    (box.workspace / "system").symlink_to(box.root / "rootfs")
    assert "through a symlink" in refusal(box, "dir:system")["message"]
    assert "home directory" in refusal(box, f"dir:{box.root}")["message"]
    hiding = box.task("true", manifest={"image": name, "hide": [f"{box.root}/rootfs/private"]}, status=125)
    assert "is hidden" in hiding["error"]["message"]

    box.write("bin/skopeo", f"#!/bin/sh\ntouch {box.root}/ran\n", 0o755)
    (box.workspace / "bin/umoci").symlink_to(shutil.which("umoci"))
    programs = os.path.dirname(shutil.which("remand"))
    message = refusal(box, tiny_image(box)[0], env={"PATH": f"{box.workspace}/bin:{programs}"})["message"]
    assert "apt-get install skopeo umoci" in message and not (box.root / "ran").exists()


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("debian", "docker.io/library/debian:latest"),
        ("docker://team/app:V1.2", "docker.io/team/app:V1.2"),
        ("localhost/app", "localhost/app:latest"),
        ("Registry.example:5000/a/b", "registry.example:5000/a/b:latest"),
        ("Debian", None),
        ("-x", None),
        ("debian:", None),
        ("debian@sha256:abc", None),
        ("oci:", None),
        ("docker://dir:5000/app", None),
        ("oci-archive:../app.tar", None),
        ("docker-daemon:debian:12", None),
    ],
)
def test_a_reference_has_one_spelling(box, typed, meant):
    done = box.remand("explain", "--json", f"--image={typed}", status=0 if meant else 125)
    assert json.loads(done.stdout)["manifest"]["image"] == meant if meant else "--image" in done.stderr
    assert not box.state.exists() or stored(box, "work") == []
