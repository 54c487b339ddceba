"""Each command of a live sandbox has its own denials, and can have a secret of its own."""
import pytest
from live_fixtures import Live

pytest_plugins = ["network_fixtures"]

VALUE = "tok-5c1e90d7a3b84f26e0c7d19a"
CALL = "curl -s -o /dev/null -w '%{http_code}' -H \"Authorization: Bearer $TOKEN\" https://api.test/"


@pytest.fixture
def online(lab):
    sandbox = Live(lab)
    yield sandbox
    sandbox.remand("discard")


def test_a_denial_goes_to_the_command_that_caused_it(online):
    online.start()
    bystander = online.background("read word")
    result = online.run("getent hosts undeclared.test", status=2)
    assert [denial["target"] for denial in result["denials"]] == ["undeclared.test"]
    assert "undeclared.test" in online.remand("exec", "-c", "getent hosts undeclared.test", status=2).stderr
    online.remand("input", bystander, "--close")
    assert online.json("output", bystander, "--wait")["denials"] == online.run("true")["denials"] == []


def test_the_placeholder_of_one_commands_secret_dies_with_it(lab, site, online):
    online.start(manifest={"egress": site.entries()})
    assert online.sh(f"echo $TOKEN > kept; {CALL}", "--secret", "TOKEN@api.test", env={"TOKEN": VALUE}) == "200"
    assert online.sh(f'test -z "$TOKEN"; TOKEN=$(cat kept); {CALL} || true') != "200"
    assert [request.headers["Authorization"] for request in site.requests] == [f"Bearer {VALUE}"]
    assert "TOKEN" in online.run("true", "--secret", "TOKEN@api.test", status=125)["error"]["message"]
    assert not any(VALUE.encode() in path.read_bytes() for path in lab.state.rglob("*") if path.is_file())
