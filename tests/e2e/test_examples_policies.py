"""The examples of docs/policies.md."""
import json

import jsonschema
from examples import BLOCKS, ROOT, claims, play, replaced
from harness import write

PAGE = "docs/policies.md"


def valid_policy(box, text):
    """Returns a manifest that names it."""
    jsonschema.validate(json.loads(text), json.loads((ROOT / "manifests/policy.schema.json").read_text()))
    return {"policies": [write(box.root / "team.json", text)]}


@claims(PAGE, "Policies")
def test_the_policy(box, example):
    manifest = valid_policy(box, example)
    box.remand("policy", "test", "--strict", *manifest["policies"])
    assert "history is shared" in box.task("git push --force", manifest=manifest, status=126)["denials"][0]["reason"]


@claims(PAGE, "Your own tools")
def test_checking_a_tool(box, example):
    box.write("team.json", BLOCKS[PAGE, "Policies", 0])
    play(box, example)


@claims(PAGE, "Circuit breakers")
def test_the_breakers(box, example):
    box.write("customers.csv")
    box.write("public.csv")
    manifest = valid_policy(box, f'{{"rules": [], {example}}}')
    for name, tripped in [("public.csv", 0), ("customers.csv", 1)]:
        assert len(box.audit(box.task(f"cat {name}", manifest=manifest), "breaker")) == tripped


@claims(PAGE, "The administrator's ceiling")
def test_the_ceiling(box, example):
    write(box.root / "rules.json", BLOCKS[PAGE, "Policies", 0])
    corpus = write(box.root / "corpus/a.txt").parent
    text = replaced(example, {"/srv/projects": box.workspace, "/srv/corpus": corpus})
    box.env["REMAND_CEILING"] = str(write(box.root / "ceiling.json", text))
    assert box.task("true", "--mount", corpus, "--allow-host", "a.corp.example")["limits"]["wall_ms"] == 7_200_000
    for beyond in (["--allow-host", "other.example"], ["--mount", f"{corpus}:cow"], ["--memory", "17GiB"]):
        assert box.task("true", *beyond, status=125)["error"]["code"] == "above_ceiling"
    box.task("git push --force", status=126)
