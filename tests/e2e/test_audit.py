"""The signed log: what `audit verify` detects, and what it names."""
import hashlib
import json
from pathlib import Path

import pytest
from harness import wait_until, write
from signing import chained, make_key, message_of, openssl, signed_anew

SCRIPT = "/bin/echo one; /bin/echo two; /bin/echo three > file"


def verify(box, *flags, status=0, **options):
    return box.json("audit", "verify", *flags, status=status, **options)


def store(path, lines):
    path.write_bytes(b"".join(line + b"\n" for line in lines))


@pytest.mark.parametrize("has_written", [False, True])
def test_a_log_that_never_began_verifies_only_if_nothing_was_written(box, has_written):
    with box.spawn("remand", "run", "-c", "touch file; " * has_written + "echo ready; read line") as run:
        run.stdout.readline()
        run.kill()
    wait_until(lambda: box.json("ls")[0]["status"] == "interrupted")
    for path in box.state.glob("sandboxes/*/audit*"):
        path.unlink()
    box.remand("diff")
    assert verify(box, status=int(has_written))["valid"] != has_written


def test_every_edit_drop_swap_and_cut_is_found_and_named(box):
    path = Path(box.task(SCRIPT, "--apply")["audit"]["path"])
    lines = path.read_bytes().splitlines()
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        damages = [
            ("edited", before + [line.replace(b'"time":"2', b'"time":"1')] + after),
            ("edited", before + [line.replace(b'"prev":"', b'"prev":"0')] + after),
            ("edited", before + [line[:-1]] + after),
            ("truncated", before),
        ]
        if after:
            damages += [("dropped", before + after), ("reordered", before + [after[0], line] + after[1:])]
        for word, damaged in damages:
            store(path, damaged)
            report = verify(box, status=1)
            assert (report["state"], report["record"]) == ("tampered", at) and word in report["fault"]
    store(path, chained(lines + lines[-1:]))
    assert "was added" in verify(box, status=1)["fault"]
    store(path, lines)
    assert verify(box)["state"] == "closed"


def test_a_forger_who_mends_every_hash_still_lacks_the_key(box):
    path = Path(box.task(SCRIPT)["audit"]["path"])
    lines = path.read_bytes().splitlines()
    forged = chained(line.replace(b'"two"', b'"six"') for line in lines)
    store(path, forged)
    assert "signature" in verify(box, status=1)["fault"]
    make_key(box.root / "forger.pem")
    path.with_name("audit.sig").write_bytes(signed_anew(forged, box.root / "forger.pem"))
    ending = path.with_name("ending.json")
    head = json.loads(path.with_name("audit.sig").read_text())["head"]
    ending.write_text(json.dumps({**json.loads(ending.read_text()), "audit_head": head}))
    assert verify(box, status=1)["state"] == "unknown-signer"
    box.remand("apply")
    assert verify(box, status=1)["state"] == "unknown-signer"
    path.with_name("audit.sig").unlink()
    assert "no signature" in verify(box, status=1)["fault"]


def test_a_crash_is_told_from_a_cut(box):
    running = box.spawn("remand", "run", "-c", "/bin/echo one; /bin/echo up; read line")
    assert running.stdout.readline() + running.stdout.readline() == b"one\nup\n"
    assert verify(box)["state"] == "running"
    running.kill()
    running.communicate()
    wait_until(lambda: verify(box)["state"] == "crashed")
    (path,) = box.state.glob("sandboxes/*/audit.jsonl")
    whole = path.read_bytes()
    store(path, whole.splitlines()[:-1])
    assert "truncated" in verify(box, status=1)["fault"]
    path.write_bytes(whole + b'{"seq":4,"ti')
    box.remand("diff")
    report = verify(box)
    assert (report["state"], [segment["closed"] for segment in report["segments"]]) == ("crashed", [False, True])


def test_openssl_accepts_the_signature(box):
    path = Path(box.task("true")["audit"]["path"])
    segment = json.loads(path.with_name("audit.sig").read_text())
    key = write(box.root / "key.pub", box.remand("audit", "key").stdout)
    signature = write(box.root / "signature", bytes.fromhex(segment["signature"]))
    message = write(box.root / "message", message_of(segment))
    said = openssl("pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", key, "-in", message, "-sigfile", signature)
    assert b"Verified Successfully" in said and segment["head"] == verify(box)["head"]


def test_a_bundle_verifies_elsewhere_with_the_public_key_and_ties_everything_together(box):
    key = box.workspace / "ci.pem"
    public, other = make_key(key), make_key(box.root / "other.pem")
    assert box.inside("ls ci.pem") == "ci.pem\n"
    result = box.task("test ! -e ci.pem; " + SCRIPT, "--signing-key", key)
    box.remand("review", "--accept")
    box.remand("apply")
    box.remand("export", "-o", box.root / "bundle")
    far = {"env": {"REMAND_STATE_DIR": str(box.root / "far")}}
    report = verify(box, box.root / "bundle", "--public-key", public, "--head", result["audit"]["head"], **far)
    assert (report["commands"], report["changes"], report["digest"]) == (4, 1, result["digest"])
    assert [(d["type"], d["digest"]) for d in report["decisions"]] == [
        (t, result["digest"]) for t in ("review", "apply")
    ]
    assert len(report["segments"]) == 3 and len(report["manifest"]) == 64
    for flags in ([], ["--public-key", other]):
        assert verify(box, box.root / "bundle", *flags, status=1, **far)["state"] == "unknown-signer"
    verify(box, box.root / "bundle", "--public-key", public, "--head", "0" * 64, status=1, **far)
    verify(box)
    verify(box, "--public-key", other, status=1)


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("sandbox.json", b'"hide":[]', b'"hide":["x"]'),
        ("sandbox.json", b'"manifest":', b'"gone":'),
        ("contents.pack", b"three", b"seven"),
    ],
)
def test_a_manifest_or_a_change_that_is_not_the_logged_one_is_found(box, name, old, new):
    path = Path(box.task(SCRIPT)["audit"]["path"]).with_name(name)
    path.write_bytes(path.read_bytes().replace(old, new))
    assert "in the log" in verify(box, status=1)["fault"]


def test_other_changes_cannot_be_sealed_in_with_the_state_directorys_key(box):
    public = make_key(box.root / "ci.pem")
    first = Path(box.task(SCRIPT, "--signing-key", box.root / "ci.pem")["audit"]["path"]).parent
    second = Path(box.task("echo other > file")["audit"]["path"]).parent
    verify(box, first.name, "--public-key", public)
    box.host(f"cp {second}/changes.list {second}/contents.pack {first}; rm {first}/ending.json")
    assert "stored changes" in verify(box, first.name, "--public-key", public, status=1)["fault"]
    box.remand("diff", first.name)
    assert verify(box, first.name, "--public-key", public, status=1)["state"] == "unknown-signer"


def test_an_unsigned_verdict_is_not_reported(box):
    with box.spawn("remand", "run", "-c", "echo ready; read line") as run:
        run.stdout.readline()
        run.kill()
    wait_until(lambda: verify(box)["state"] == "crashed")
    (path,) = box.state.glob("sandboxes/*/audit.jsonl")
    lines = path.read_bytes().splitlines()
    for kind in ("stop", "review"):
        record = {"seq": len(lines), "type": kind, "prev": hashlib.sha256(lines[-1]).hexdigest(), "digest": "ab"}
        lines.append(json.dumps(record).encode())
    store(path, lines)
    report = verify(box)
    assert (report["unsigned"], report["digest"], report["decisions"]) == (2, None, [])


def test_only_a_start_gives_the_manifest(box):
    with box.spawn("remand", "run", "-c", "echo ready; read line") as run:
        run.stdout.readline()
        run.kill()
    wait_until(lambda: verify(box)["state"] == "crashed")
    (path,) = box.state.glob("sandboxes/*/audit.jsonl")
    sandbox = json.loads(path.with_name("sandbox.json").read_text())
    sandbox["manifest"]["hide"] = ["forged"]
    path.with_name("sandbox.json").write_text(json.dumps(sandbox))
    lines = path.read_bytes().splitlines()
    record = {"seq": len(lines), "type": "exit", "prev": hashlib.sha256(lines[-1]).hexdigest()}
    store(path, [*lines, json.dumps({**record, "manifest": sandbox["manifest"]}).encode()])
    assert "manifest is not the one" in verify(box, status=1)["fault"]


def test_another_sandboxs_log_does_not_pass(box):
    first, second = (Path(box.task("true")["audit"]["path"]).parent for _ in range(2))
    box.host(f"cp {first}/* {second}")
    assert first.name in verify(box, second.name, status=1)["fault"]


def test_a_bad_key_stops_the_run(box):
    for key in (write(box.root / "bad.pem", "hello"), box.root / "absent.pem", make_key(box.root / "good.pem")):
        done = box.remand("run", "--signing-key", key, "-c", "echo ran", status=125)
        assert key.name in done.stderr and done.stdout == ""


def test_what_cannot_be_logged_does_not_happen(box):
    out = box.root / "out"
    out.mkdir()
    script = f"for n in $(seq 1000); do /bin/touch {out}/$n; done"
    run = f"remand run --mount {out}:write-through -c '{script}'"
    assert "audit log" in box.call("bash", "-c", f"trap '' XFSZ; ulimit -f 32; exec {run}", status=125).stderr
    (path,) = box.state.glob("sandboxes/*/audit.jsonl")
    records = [json.loads(line) for line in path.read_text().split("\n")[:-1]]
    logged = {record["argv"][-1] for record in records if record["type"] == "exec"}
    assert set() < {str(file) for file in out.iterdir()} <= logged
    assert verify(box)["state"] == "crashed"
