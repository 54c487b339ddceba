"""Build tools find the same to do after an apply, an undo, a rewind or a refresh as they would with no sandbox."""
import os
import shutil
from dataclasses import dataclass

import pytest

pytest_plugins = ["live_fixtures"]


@dataclass
class Tool:
    files: dict
    source: str
    # It prints something only if it had something to do.
    build: str
    show: str

    def edit(self, word):
        return f"sleep .02; sed -i 's/word-[a-z]*/word-{word}/' {self.source}; sleep .02"


TOOLS = {
    "make": Tool(
        {"Makefile": "out: in\n\tcp in out\n", "in": "word-one\n"}, "in", "make | sed /up.to.date/d", "cat out"
    ),
    "ninja": Tool(
        {"build.ninja": "rule copy\n  command = cp $in $out\nbuild out: copy in\n", "in": "word-one\n"},
        "in",
        "ninja | sed /no.work/d",
        "cat out",
    ),
    "cargo": Tool(
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[profile.dev]\ndebug = false\n',
            "Cargo.lock": 'version = 3\n[[package]]\nname = "a"\nversion = "0.1.0"\n',
            "src/lib.rs": 'pub const WORD: &str = "word-one";\n',
        },
        "src/lib.rs",
        "cargo build --offline --locked 2>&1 | sed -n /Compiling/p",
        "grep -ao 'word-[a-z]\\{3\\}' target/debug/liba.rlib | sort -u",
    ),
    "tsc": Tool(
        {
            "tsconfig.json": '{"compilerOptions": {"outDir": "out", "lib": ["es5"], "skipLibCheck": true}}',
            "a.ts": 'export const word = "word-one";\n',
        },
        "a.ts",
        "tsc --build --verbose | sed -n /Building/p",
        "grep -o 'word-[a-z]*' out/a.js",
    ),
}
IGNORED = "out\ntarget\n.ninja_*\n*.tsbuildinfo\n"


@pytest.fixture(params=[*TOOLS, "make without git"])
def tool(request, box):
    tool = TOOLS[request.param.split()[0]]
    assert shutil.which(tool.build.split()[0]), "scripts/test installs it"
    for name, content in tool.files.items():
        box.write(name, content)
    if "without" not in request.param:
        box.repository({".gitignore": IGNORED})
    return tool


@pytest.fixture
def make(box):
    box.repository({**TOOLS["make"].files, ".gitignore": IGNORED})
    return TOOLS["make"]


def built(run, tool):
    return run(f"{tool.build} > /dev/null; {tool.show}").strip()


def test_apply_and_undo_leave_each_tool_right(box, tool):
    box.task(f"{tool.edit('two')}; {tool.build}", "--apply")
    assert box.host(tool.build) == "", "what was built inside is built again"

    # Built inside, but before the last edit.
    box.task(f"{tool.edit('six')}; {tool.build}; {tool.edit('ten')}", "--apply")
    assert built(box.host, tool) == "word-ten"

    # The host builds after the edit inside, from what it has.
    box.host(tool.edit("old"))
    box.task(f"sed -i 1s/^/\\ / {tool.source}; {tool.edit('new')}")
    assert built(box.host, tool) == "word-old"
    box.remand("apply")
    assert built(box.host, tool) == "word-new"

    box.remand("undo")
    assert built(box.host, tool) == "word-old"


def test_an_output_does_not_come_to_look_newer_than_the_hosts_edit(box, tool):
    box.task(tool.build)
    box.host(tool.edit("two"))
    box.remand("apply")
    assert built(box.host, tool) == "word-two"


@pytest.mark.parametrize("work", ["echo more >> note", "echo built > other.o", "echo prose > notes.md"])
def test_other_work_on_the_host_has_nothing_rebuilt(box, make, work):
    box.host("make; echo note > note; git add note")
    box.task(f"{make.edit('two')}; make")
    box.host(work)
    box.remand("apply")
    assert box.host(make.build) == "" and box.host(make.show) == "word-two\n"


def test_a_time_that_was_set_outlasts_a_host_that_opens_the_file_and_writes_nothing(box, live):
    box.write("touched", "a")
    live.start()
    live.sh("touch -d 2020-02-02 touched; echo new > other")
    box.host(": >> touched")
    assert live.sh("date -r touched +%Y") == "2020\n"
    live.remand("apply")
    assert box.host("date -r touched +%Y") == "2020\n"


def test_an_apply_of_times_alone_says_so(box):
    box.write("touched", "a")
    box.task("touch -d 2020-02-02 touched")
    assert "applied: the times of 1 file" in box.remand("apply").stderr
    assert box.host("date -r touched +%Y") == "2020\n"


def test_times_that_the_workload_set_are_kept(box):
    box.host("echo a > touched; echo b > edited; make --version > .gitignore")
    box.task("echo new > dated; touch -d 2020-02-02 dated touched; echo c > edited; touch -d 2021-01-01 edited")
    before = os.stat(box.workspace / "touched").st_mtime_ns
    box.host("echo built > other")
    box.remand("apply")
    assert box.host("for name in dated touched edited; do date -r $name +%Y; done").split() == ["2020", "2020", "2021"]
    box.remand("undo")
    assert os.stat(box.workspace / "touched").st_mtime_ns == before


def test_a_touch_alone_is_no_change_and_is_applied(box, make):
    box.host("make")
    assert box.task("sleep .02; touch in", "--apply")["changes"] == []
    assert box.host(make.build) != ""


def test_a_live_sandboxs_apply_outdates_the_hosts_build(box, live, make):
    live.start()
    live.sh(make.edit("two"))
    assert built(box.host, make) == "word-one"
    live.remand("apply")
    assert built(live.sh, make) == built(box.host, make) == "word-two"


@pytest.mark.parametrize("meanwhile", ["running", "stopped", "rewound"])
def test_what_the_host_builds_does_not_pass_for_a_build_of_the_sandboxs_edit(box, live, make, snapshot_kind, meanwhile):
    live.start(manifest={"snapshot": snapshot_kind})
    live.sh(make.edit("two"))
    if meanwhile == "stopped":
        live.remand("stop")
    if meanwhile == "rewound":
        live.sh("rm in")
    assert built(box.host, make) == "word-one"
    live.start()
    live.remand("refresh")
    if meanwhile == "rewound":
        live.remand("rewind", "1")
    assert built(live.sh, make) == "word-two"


def test_a_rewind_outdates_what_the_host_has_built_since(box, live, make):
    live.start()
    live.sh(make.edit("two"), "--apply")
    assert built(box.host, make) == "word-two"
    live.remand("rewind", "0")
    assert built(live.sh, make) == "word-one"


def test_a_rewind_has_nothing_rebuilt_that_was_built_then(box, live, make):
    live.start()
    live.sh("make")
    live.sh(f"{make.edit('two')}; make")
    live.remand("rewind")
    assert live.sh(f"{make.build}; {make.show}") == "word-one\n"


def test_a_refresh_outdates_what_was_built_from_the_old_copy(box, live, make):
    live.start(manifest={"snapshot": "copy"})
    box.host(make.edit("two"))
    assert built(live.sh, make) == "word-one"
    live.remand("refresh")
    assert built(live.sh, make) == "word-two"
