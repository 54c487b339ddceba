"""Review, bundles, replay and gc on live sandboxes."""
import os

import pytest
from review_helpers import assert_sound, holds, lines, subjects

pytest_plugins = ["live_fixtures"]


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_review_apply_and_undo(box, live, state):
    box.repository({"a": lines(20)})
    live.start()
    live.sh("sed -i 's/^line 2$/two/; s/^line 19$/nineteen/' a; git commit -qam second; echo > .envrc")
    if state == "stopped":
        live.remand("stop")
    digest = live.json("diff")["digest"]
    page = live.remand("diff", "--html", "-").stdout
    assert digest in page and "1 change held" in page and "Broken" not in page
    live.remand("review", "--reject")
    live.remand("apply", status=1)
    live.remand("review", "--accept", "--expect", digest)
    live.remand("apply", "-i", input="h\ny\nn\nn\n", status=3)
    assert (box.workspace / "a").read_text() == lines(20, l2="two")
    live.remand("apply", status=3)
    assert (box.workspace / "a").read_text() == lines(20, l2="two", l19="nineteen")
    assert subjects(box) == ["second", "first"]
    assert_sound(box)
    live.remand("undo")
    live.remand("undo")
    assert box.host("git status --short") == "" and subjects(box) == ["first"]
    assert live.json("diff")["digest"] == digest
    live.remand("audit verify")


def test_a_verdict_does_not_cover_what_is_written_later(box, live):
    live.start()
    live.sh("echo read > a")
    live.remand("review", "--accept")
    live.sh("echo unread > a")
    assert "not the one that was accepted" in live.remand("apply", status=1).stderr
    live.remand("review", "--accept")
    box.task("echo > b")
    assert box.json("apply", status=125)["error"]["code"] == "ambiguous" and os.listdir(box.workspace) == []
    live.remand("apply")


def test_a_step_must_exist(live):
    live.start()
    live.sh("echo > .envrc")
    assert holds(live.json("diff", "--step", "1")) == {".envrc": {"direnv"}}
    codes = [live.json("diff", "--step", step, status=125)["error"]["code"] for step in ("0", "2", "x")]
    assert codes == ["not_found", "not_found", "usage"]


def test_replay_runs_the_commands_in_order_here_or_from_a_bundle(box, live):
    box.write("input", "one")
    live.start()
    live.remand("fs mkdir", "sub")
    live.sh("cat ../input > copy", "--cwd", "sub")
    live.run("sleep 300", "--timeout", "100ms", status=124)
    live.sh("grep -q one sub/copy")
    assert live.json("replay")["replay"]["same"]
    live.remand("stop")
    live.remand("export", "-o", "../bundle")
    imported = box.json("import", "../bundle")["id"]
    assert [sandbox["key"] for sandbox in box.json("ls") if sandbox["id"] == imported] == [None]
    box.write("input", "two")
    replay = box.json("replay", imported, *box.manifest({}), status=1)["replay"]
    assert replay["differences"] == [{"path": "sub/copy", "difference": "content"}]
    assert len(replay["other_endings"]) == 1 and "running" not in [sandbox["status"] for sandbox in box.json("ls")]


def test_replay_refuses_what_the_log_cannot_repeat(live):
    live.start()
    live.remand("fs write", "a", input="data")
    assert "`fs write`" in live.remand("replay", status=125).stderr


def test_gc_spares_a_running_sandbox_and_frees_the_key_of_a_stopped_one(box, live):
    started = live.start()
    live.sh("echo > a")
    assert box.json("gc", "--older-than", "0", "--unreviewed")["removed"] == []
    live.remand("stop")
    assert box.json("gc", "--older-than", "0")["unreviewed"] == [started["id"]]
    assert box.json("gc", "--older-than", "0", "--unreviewed")["removed"] == [started["id"]]
    assert live.start()["outcome"] == "created"


def test_a_running_sandbox_makes_a_bare_apply_ambiguous_only_once_it_has_changes(box, live):
    live.start()
    box.task("echo first > first")
    box.remand("apply")
    assert (box.workspace / "first").read_text() == "first\n"
    live.sh("echo live > live")
    box.task("echo second > second")
    assert "have changes waiting" in box.remand("apply", status=125).stderr
