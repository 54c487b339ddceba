"""The HTML page, in a real browser; SARIF; and --fail-on."""
import json
import os
import re
import tempfile
import urllib.parse
from pathlib import Path

import pytest
from browser import Browser
from harness import write
from review_helpers import holds, lines

WORK = """
sed -i 's/line 5$/line five/' notes.txt
git commit -qam 'Spell it out'
echo 'export A=1' > .envrc
sed -i '/assert/d' tests/test_a.py
mkdir -p node_modules/pad; echo '{"scripts": {"postinstall": "x"}}' > node_modules/pad/package.json
"""
HOSTILE = "</script></td></table><script>window.ran = 1</script><img src=canary.png onerror='window.ran = 1'>\"&lt;"


@pytest.fixture(scope="module")
def browser():
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        opened = Browser(folder)
        yield opened
        opened.close()


@pytest.fixture
def work(box):
    box.repository({"notes.txt": lines(9), "tests/test_a.py": "def test_a():\n    a = 1\n    assert a\n"})
    manifest = {"budgets": {"wall": "10m", "memory": "1GiB"}, "protect": ["deploy/**"], "env": {"set": {"A": "hush"}}}
    return box.task(WORK, manifest=manifest)


def page_of(box, *flags):
    assert box.remand("diff", "--html", box.root / "page.html", *flags).stdout == ""
    return box.root / "page.html"


def test_the_page_has_the_verdict_the_changes_and_the_run(box, work, browser):
    box.remand("review", "--reject", "--note", "the test is gutted")
    page = page_of(box)
    browser.open(page)
    assert browser.texts("h1") == ["1 change held, 2 changes flagged rejected"]
    assert browser.texts("#digest") == [work["digest"]] and "the test is gutted" in browser.texts("header")[0]
    assert browser.texts("#findings .badge") == ["held: direnv", "removed-assertion", "folded"]
    assert browser.texts("#findings td")[-1].strip() == "pad: 1 install-script"
    order = [".envrc", "tests/test_a.py", "node_modules/", ".git/", "notes.txt"]
    assert browser.texts(".change > summary code") == order
    assert browser.texts("nav summary") == ["tests/"] and browser.texts("nav details a") == ["test_a.py"]
    assert browser.texts(".removed mark") == ["5"] and browser.texts(".added mark") == ["five"]
    assert browser.texts("th.flagged + .removed") == ["    assert a"]
    assert browser.texts(".commit b") == ["Spell it out"]
    assert re.search(r"egressnone.*protectdeploy/\*\*.*set: A", browser.texts("#grants")[0])
    assert "hush" not in browser.texts("#grants")[0]
    assert re.search(r"wall[\d.]+ m?s of 10m, by supervisor.*of 1(\.0)? GiB, by", browser.texts("#budgets")[0])
    assert browser.texts("#timeline th") == [r["type"] for r in box.audit(work) if r["type"] != "change"]
    assert browser.requests() == [page.as_uri()] and browser.complaints() == []


def test_keys_move_fold_filter_and_switch_the_theme(box, work, browser):
    def after(keys):
        browser.press(keys)
        return browser.value("document.activeElement.querySelector('code').textContent")

    def is_dark():
        return int(re.findall(r"\d+", browser.value("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    page = page_of(box)
    browser.open(page, "dark")
    assert is_dark()
    browser.open(page, "light")
    assert not is_dark()
    browser.press("t")
    assert is_dark()
    assert [after(keys) for keys in ("j", "nnnn", "jjj", "k", "p")] == [
        ".envrc",
        "node_modules/",
        "notes.txt",
        ".git/",
        "node_modules/",
    ]
    browser.press("o")
    assert browser.texts(".change:not([open]) > summary code") == ["node_modules/"]
    browser.press([*"/not", "Escape"])
    assert browser.texts("nav a:not([hidden])") == browser.texts(".change:not([hidden]) code") == ["notes.txt"]
    assert is_dark() and browser.complaints() == []


def test_all_that_the_workload_chose_stays_text(box, browser):
    box.repository({"old": "a b\n"})
    name = "<img src=canary.png onerror='window.ran=1'>\"\u202e"
    script = """mkdir "$N"; printf '%s\\n' "$H" | tee "$N/$N" "$N/.envrc" old; ln -s "/$H" link
        printf 'a\\033[2J\\342\\200\\256\\377\\r' > odd; git checkout -qb '<i>'; git add old
        git -c user.name='x&amp;"' commit -qm "$H" -m "$H"; git config "a.$H.b" c; /bin/true "$H" """
    box.task(script, "--env", f"H={HOSTILE}", "--env", f"N={name}", "--label", f"k={HOSTILE}")
    box.remand("review", "--accept", "--note", HOSTILE)
    page = page_of(box)
    browser.open(page)
    assert browser.value("window.ran") is None and browser.requests() == [page.as_uri()]
    assert len(browser.texts("script")) == 1 and browser.texts("img, i") == [] and browser.complaints() == []
    assert browser.texts(".diff .added").count(HOSTILE) == 3 and browser.texts(".commit b") == [HOSTILE]
    assert len(browser.texts(".escape")) == 4 and page.read_bytes().isascii() and b"\033" not in page.read_bytes()


def test_the_pages_policy_stops_markup_that_got_in(box, browser):
    box.task("echo a > a")
    text = page_of(box).read_text().replace("<main>", "<main><script>window.ran = 1</script><script src=c.js></script>")
    write(box.root / "c.js", "window.loaded = 1")
    for policy, expected in (("No-Policy", [1, 1]), ("Content-Security-Policy", [None, None])):
        browser.open(write(box.root / f"{policy}.html", text.replace("Content-Security-Policy", policy)))
        assert browser.value("[window.ran, window.loaded]") == expected


def test_the_page_says_what_it_lacks_and_lacks_no_finding(box, browser):
    result = box.task("seq 30000 > long; for n in $(seq 3100); do : > f$n; done; mkdir z; echo x > z/.envrc")
    log = Path(result["audit"]["path"])
    log.write_bytes(log.read_bytes().replace(b"seq 30000", b"seq 30001"))
    browser.open(page_of(box))
    header = browser.texts("header")[0]
    assert "The contents of 102 changes do not fit" in header and "Broken: record" in header
    assert browser.texts("#findings code") == ["z/.envrc"] and browser.texts(".held .added") == ["x"]


def test_the_page_replaces_a_symlink_and_does_not_follow_it(box):
    canary = write(box.root / "canary", "mine")
    (box.root / "page.html").symlink_to(canary)
    box.task("echo a > a")
    assert page_of(box).read_text() == box.remand("diff", "--html", "-").stdout and canary.read_text() == "mine"
    assert "No such file" in box.remand("diff", "--html", "none/page.html", status=125).stderr


def test_sarif_has_each_hold_and_flag_at_its_place(box, work):
    document = json.loads(box.remand("diff", "--sarif").stdout)
    (run,) = document["runs"]
    assert document["version"] == "2.1.0" and run["properties"]["digest"] == work["digest"]
    found = {}
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        found[result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]] = result["ruleId"], result["level"]
    assert found == {
        ".envrc": ("direnv", "error"),
        "node_modules/pad/package.json": ("install-script", "warning"),
        "tests/test_a.py": ("removed-assertion", "warning"),
    }


def test_sarif_encodes_names_and_lets_no_link_into_a_message(box):
    box.task("""printf 'a\\nAKIA%016d\\n' 7 > "$(printf 'x:y #\\377')"; ln -s '/[a](b){0}' z""")
    secret, link = json.loads(box.remand("diff", "--sarif").stdout)["runs"][0]["results"]
    place = secret["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w%]+", place["artifactLocation"]["uri"]) and place["region"] == {"startLine": 2}
    assert urllib.parse.unquote_to_bytes(place["artifactLocation"]["uri"]) == b"x:y #\xff"
    assert link["message"]["text"].endswith(r"/\[a\](b){{0}}")


@pytest.mark.parametrize("script, held, flagged", [("echo > a", 0, 0), ("echo > setup.py", 0, 1), (": > .envrc", 1, 1)])
def test_fail_on(box, script, held, flagged):
    digest = box.task(script)["digest"]
    for form in ([], ["--stat"], ["--patch"], ["--json"], ["--sarif"], ["--html", "-"]):
        done = box.remand("diff", *form, "--fail-on", "held", status=held)
        assert digest in done.stdout + done.stderr
        box.remand("diff", *form, "--fail-on", "flagged", status=flagged)
    box.remand("diff", "--fail-on", "flagged", "--allow-held", "direnv", status=flagged - held)
    assert "held or flagged" in box.remand("diff", "--fail-on", "hold", status=125).stderr


def test_a_raw_secret_is_held_and_no_report_shows_it(box):
    value = box.env["REAL"] = "a-value-that-must-stay-put"
    secrets = [{"name": "KEY", "from": {"env": "REAL"}, "deliver": "env"}]
    result = box.task("echo $KEY > leak; echo plain > other", manifest={"secrets": secrets, "egress": ["a.example"]})
    assert holds(result) == {"leak": {"secret"}}
    assert "a secret's value" in box.remand("export", "-o", "../bundle").stderr
    imported = box.json("import", "../bundle")["id"]
    for sandbox in (result["id"], imported):
        for form in ([], ["--patch"], ["--json"], ["--sarif"], ["--html", "-"]):
            done = box.remand("diff", sandbox, *form, "--fail-on", "held", status=1)
            assert "leak" in done.stdout + done.stderr and value not in done.stdout + done.stderr
    assert "a.example" in done.stdout and "KEY (env)" in done.stdout
    assert box.json("replay", result["id"])["replay"]["same"]
    box.remand("apply", imported, status=3)
    assert os.listdir(box.workspace) == ["other"]
    box.remand("apply", imported, "--allow-held", "secret")
    assert (box.workspace / "leak").read_text() == value + "\n"
