import difflib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import FACEVALUE, HI, has_nothing_undrawn, invoke, tool, write_json

LOCK = Path("facevalue.lock")
FIXTURE = Path(__file__).with_name("version-1.lock")
LONG = "Reads a note from the disk. " * 3 + "It never writes.\nیادداشت را می\u200cخواند و برمی\u200cگرداند."
LISTED = {
    "instructions": "Be kind.",
    "serverInfo": {"name": "notes", "version": "7"},
    "tools": [tool("read", LONG), tool("read", "For a plain client." + HI, _meta={"$text": 2**63 - 1})],
    "prompts": [{"name": "p"}],
    "resources": [{"uri": "a://b", "name": "b", "size": 3}],
    "resourceTemplates": [{"uriTemplate": "a://{x}", "name": "t"}],
    "skills": [{"uri": "skill://k"}],
}


def approve(listed=LISTED, name="notes"):
    return invoke(
        "approve", write_json(Path(f"{name}.json"), listed), "--yes", "--accept-findings", "--pin-resources"
    )


def test_a_version_1_lock_opens_whole():
    done = invoke("scan", write_json(Path("notes.json"), LISTED), "--lock", FIXTURE, "--format", "json")
    [server] = json.loads(done.stdout)["servers"]
    assert (done.exit_code, server["findings"], len(server["accepted"])) == (0, [], 1)


def test_the_lock_is_stable_readable_and_hides_nothing():
    approve()
    text = LOCK.read_text(encoding="utf-8")
    assert text == FIXTURE.read_text(encoding="utf-8")
    assert "یادداشت" in text and has_nothing_undrawn(text)
    assert sorted(path.name for path in Path().iterdir()) == ["facevalue.lock", "notes.json"]


def test_a_small_edit_to_a_long_description_is_a_small_diff():
    approve({"tools": [tool("read", LONG)]})
    before = LOCK.read_text(encoding="utf-8").splitlines()
    approve({"tools": [tool("read", LONG.replace("never", "often"))]})
    changed = [
        line
        for line in difflib.ndiff(before, LOCK.read_text(encoding="utf-8").splitlines())
        if line[0] in "+-"
    ]
    assert [line[1:].strip() for line in changed] == ['"It never writes.\\n",', '"It often writes.\\n",']


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ('{"version": 1, "servers": {', "cut off"),
        ("{}", "not a facevalue lock"),
        ('{"version": true, "servers": {}}', "not a facevalue lock"),
        ('{"version": 2, "anything": 1}', "newer facevalue"),
        ('{\n<<<<<<< ours\n"a": 1\n=======\n>>>>>>> theirs\n}', "merge conflict"),
        ('{"version": 1, "servers": {"a": {}, "a": {}}}', "key twice"),
        ('{"version": 1, "servers": {"a": {"tools": {"t": {}}}}}', "damaged"),
        ('{"version": 1, "servers": {"a": {"server": {"serverInfo": [{"other": {}}]}}}}', "damaged"),
        ('{"version": 1, "servers": {"a": {"tools": {"t": [{"name": "u"}]}}}}', "damaged"),
        ('{"version": 1, "servers": {"a": {"gadgets": {}}}}', "damaged"),
        ('{"version": 1, "servers": {"a": {"tools": {"t": [{"$text": 1}]}}}}', "damaged"),
    ],
)
def test_a_bad_lock_is_an_error_and_is_left_alone(text, cause):
    LOCK.write_text(text)
    listing = write_json(Path("s.json"), {"tools": []})
    for command in (["scan", listing], ["review", listing], ["approve", listing, "--yes"], ["revoke", "s"]):
        done = invoke(*command, "--lock", LOCK)
        assert done.exit_code == 2 and cause in done.stderr and str(LOCK) in done.stderr
    assert LOCK.read_text() == text


def test_a_missing_lock_is_not_an_empty_one():
    done = invoke("scan", write_json(Path("s.json"), {"tools": []}), "--lock", LOCK)
    assert done.exit_code == 2 and "facevalue approve" in done.stderr


def test_a_lock_that_windows_has_touched_opens():
    LOCK.write_bytes(FIXTURE.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert invoke("scan", write_json(Path("notes.json"), LISTED), "--lock", LOCK).exit_code == 0


def test_twenty_writers_at_once_lose_nothing():
    paths = [write_json(Path(f"s{number}.json"), {"tools": [tool(f"t{number}")]}) for number in range(20)]
    writers = [
        subprocess.Popen([*FACEVALUE, "approve", path, "--yes"], stdout=subprocess.DEVNULL) for path in paths
    ]
    assert [writer.wait() for writer in writers] == [0] * 20
    assert len(json.loads(LOCK.read_text())["servers"]) == 20


@pytest.mark.parametrize(("moment", "names"), [("fsync", ["notes"]), ("replace", ["new", "notes"])])
def test_a_kill_during_a_write_leaves_the_old_lock_or_the_new(moment, names):
    approve()
    program = (
        f"import os; real = os.{moment}\n"
        f"os.{moment} = lambda *a: (real(*a), os.kill(os.getpid(), 9))\n"
        "import facevalue.__main__"
    )
    arguments = ["approve", write_json(Path("new.json"), {"tools": [tool()]}), "--yes"]
    assert (
        subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True).returncode
        == -signal.SIGKILL
    )
    assert list(json.loads(LOCK.read_text(encoding="utf-8"))["servers"]) == names
    assert approve(name="later").exit_code == 0
