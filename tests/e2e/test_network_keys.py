"""The manifest's keys for hosts, ports and secrets. `explain` reads them, so nothing is dialled."""
import json
from pathlib import Path

import jsonschema
import pytest
from harness import write
from servers import make_certificates

SECRET = {"name": "TOKEN", "from": {"env": "REAL"}, "hosts": ["api.test"]}


@pytest.mark.parametrize(
    "manifest, complaint",
    [
        ({"egress": ["https://api.test/v1"]}, 'egress[0]: "https://api.test/v1" is not a host: leave out the scheme'),
        ({"egress": ["api.*.test"]}, "is not a host name"),
        ({"egress": ["192.0.2.0/24"]}, "is a range"),
        ({"egress": ["0x7f.1"]}, "is not a host name"),
        ({"egress": ["api.test:0"]}, "does not end in a port"),
        ({"egress": ["localhost:5432"]}, '{"ports": {"host": [PORT]}}'),
        ({"egress": [{"host": "api.test", "method": []}]}, 'the nearest valid key is "methods"'),
        ({"egress": [{"host": "api.test", "paths": ["v1/**"]}]}, 'egress[0].paths[0]: "v1/**" must begin with "/"'),
        ({"egress": [{"host": "api.test", "addresses": ["10.0.0.0/33"]}]}, "is not an address or a range"),
        ({"egress": [{"host": "api.test", "ca": "/etc/passwd"}]}, "holds no PEM certificate"),
        ({"ports": {"publish": [3000], "host": [3000]}}, "is under both"),
        ({"secrets": [{**SECRET, "hosts": ["*"]}]}, "a secret cannot go to every host"),
        ({"secrets": [{**SECRET, "hosts": []}]}, 'secrets[0]: the secret TOKEN needs "hosts"'),
        ({"secrets": [{**SECRET, "renew": True}]}, "can be renewed only if"),
        ({"secrets": [{**SECRET, "deliver": "env", "methods": ["GET"]}]}, "cannot be enforced"),
        ({"secrets": [SECRET], "env": {"pass": ["REAL"]}}, "passes into the sandbox as it is"),
        ({"remove": {"egress": ["api.test"]}}, "is not inherited"),
    ],
)
def test_a_mistake_is_named(box, manifest, complaint):
    assert complaint in box.remand("explain", *box.manifest(manifest), status=125).stderr


def test_a_damaged_root_is_named(box):
    lines = make_certificates(box.root)[0].read_text().splitlines(keepends=True)
    flags = box.manifest({"egress": [{"host": "api.test", "ca": "ca.pem"}]})
    write(box.root / "ca.pem", "".join(lines * 2).replace("\n", "\r\n"))
    box.remand("explain", *flags)
    write(box.root / "ca.pem", "".join(lines + lines[:2] + lines[3:]))
    assert "holds a certificate that is damaged or cut short" in box.remand("explain", *flags, status=125).stderr


def test_the_effective_manifest_is_valid_and_reads_back_the_same(box):
    make_certificates(box.root)
    full = {"host": "Bücher.test", "methods": ["get"], "paths": [], "addresses": ["10.2.0.0/16"], "ca": "server.pem"}
    base = {
        "egress": ["gone.test", "*.cdn.test:8443", "[::1]:22", {**full, "connect": "[::1]:8443"}],
        "ports": {"publish": [3000, 3001], "host": [{"inside": 5432, "host": 15432}]},
        "secrets": [{**SECRET, "from": {"command": "mint"}, "revoke": ["./revoke"]}, {**SECRET, "name": "GONE"}],
        "budgets": {"upload": "1MiB", "download": "2GiB", "connections": 8},
    }
    child = {
        "extends": str(box.manifest(base)[1]),
        "remove": {"egress": ["GONE.test"], "ports": {"publish": [3001]}, "secrets": ["GONE"]},
        "secrets": [{"name": "TOKEN", "ttl": "15m", "renew": True}],
    }
    effective = box.json("explain", *box.manifest(child))["manifest"]
    assert [entry["host"] for entry in effective["egress"]] == ["*.cdn.test", "::1", "xn--bcher-kva.test"]
    assert effective["ports"]["publish"] == [3000]
    assert [(secret["hosts"], secret["ttl"]) for secret in effective["secrets"]] == [(["api.test"], "15m")]
    assert box.json("explain", *box.manifest(effective))["manifest"] == effective
    for manifest in (base, child, effective):
        jsonschema.validate(manifest, json.loads(Path("manifests/schema.json").read_text()))
    text = box.remand("explain", *box.manifest(child)).stdout
    assert "methods GET; paths none" in text and "from running on the host: /bin/sh -c mint" in text
    assert 'the secret TOKEN is for api.test, which "egress" does not grant' in text
