import difflib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from facevalue._store.lock import editing, find_lock, read_lock, stamp_of

from support import FACEVALUE, HI, RELEASED, binary, has_nothing_undrawn, invoke, selectors, tool, write_json
from support.systems import WINDOWS, home_variables, posix_only

LOCK = Path("facevalue.lock")
FIXTURE = RELEASED / "version-1.lock"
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


def approve(listed=LISTED, name="notes", lock=LOCK):
    flags = ["--name", name, "--lock", lock, "--yes", "--accept-findings", "--pin-resources"]
    return invoke("approve", write_json(Path("notes.json"), listed), *flags)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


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
        ('{"version": 4, "servers": {}}', "newer facevalue"),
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


@pytest.mark.slow
@pytest.mark.parametrize("lock", ["facevalue.lock", "locks/"])
def test_writers_with_different_homes_lose_nothing(lock, tmp_path):
    # Each pauses between reading and writing, so that without a shared mutex all would read the same lock.
    program = (
        "import sys, time; from facevalue._store.lock import Approval, editing\n"
        "print(flush=True); input()\n"
        "with editing(sys.argv[1]) as servers:\n"
        "    time.sleep(0.1); servers[str(len(servers))] = Approval()"
    )
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", program, lock],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | home_variables(tmp_path / str(n)) | {"XDG_STATE_HOME": str(tmp_path / str(n))},
        )
        for n in range(6)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0] * 6
    assert sorted(read_lock(lock)) == list("012345") and os.listdir() == [lock.rstrip("/")]


def test_approving_needs_no_home_that_can_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder below a file.
    for name, value in home_variables(tmp_path / "file").items():
        monkeypatch.setenv(name, value)
    assert approve({"tools": [tool()]}).exit_code == 0 and list(read_lock(LOCK)) == ["notes"]
    assert invoke("revoke", "notes").exit_code == 0 and not read_lock(LOCK)


@posix_only("links")
@pytest.mark.parametrize("link", ["company.lock", "notes.lock"])
def test_a_file_that_is_linked_into_a_folder_counts_and_is_never_written(link):
    for name in ("notes", "mail"):
        approve({"tools": [tool()]}, name, "company.lock")
    before = Path("company.lock").read_bytes()
    Path("locks").mkdir()
    Path("locks", link).symlink_to("../company.lock")
    assert approve({"tools": [tool()]}, "mine", "locks").exit_code == 0
    assert approve({"tools": [tool()]}, "notes", "locks").exit_code == 0
    for done in (
        approve({"tools": [tool("new")]}, "notes", "locks"),
        invoke("revoke", "mail", "--lock", "locks"),
    ):
        assert done.exit_code == 2 and "is a link" in done.stderr
    assert sorted(contents("locks")) == sorted([link, "mine.lock"]) and Path("locks", link).is_symlink()
    assert Path("company.lock").read_bytes() == before and len(read_lock("locks")) == 3


@pytest.mark.parametrize(("moment", "names"), [("fsync", ["notes"]), ("replace", ["new", "notes"])])
def test_a_kill_during_a_write_leaves_the_old_lock_or_the_new(moment, names):
    approve()
    program = (
        f"import os; real = os.{moment}\n"
        f"os.{moment} = lambda *a: (real(*a), os.kill(os.getpid(), 9))\n"
        "import facevalue.__main__"
    )
    arguments = ["approve", write_json(Path("new.json"), {"tools": [tool()]}), "--yes"]
    killed = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert killed.returncode == (9 if WINDOWS else -9)
    assert list(json.loads(LOCK.read_text(encoding="utf-8"))["servers"]) == names
    assert approve(name="later").exit_code == 0


def add_by_hand(description):
    """Add a form to the lock with nothing escaped, and give the number of its line."""
    approve({"tools": [tool("a", LONG), tool("b", "Accepted." + HI)]})
    lines = LOCK.read_text(encoding="utf-8").split("\n")
    at = lines.index('        "b": [') + 1
    lines.insert(at, json.dumps(tool("b", description), ensure_ascii=False) + ",")
    text = "\n".join(lines).replace("\\u200c", "\u200c")
    LOCK.write_text(text, encoding="utf-8")
    return at + 1


@pytest.mark.parametrize(
    "description",
    [
        "Adds." + HI,
        "Adds \u202eevil\u202c.",
        "Adds." + binary("hi"),
        "Adds." + selectors("hello"),
        "Adds.\x9b2J",
        {"$text": [f"Word{bit}" for bit in binary("hello")]},
    ],
    ids=["tags", "bidi", "zero-width", "selectors", "control", "in pieces"],
)
def test_hidden_text_added_by_hand_makes_the_lock_unusable(description):
    line = add_by_hand(description)
    done = invoke("scan", "notes.json", "--lock", LOCK)
    assert done.exit_code == 2 and f"line {line} holds hidden text" in done.stderr


def test_the_proxy_does_not_start_with_hidden_text_in_its_lock():
    add_by_hand("Adds." + HI)
    command = [*FACEVALUE, "proxy", "--strict", "--lock", LOCK, "--name", "notes", "--", "cat"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == 2 and "holds hidden text" in done.stderr


@pytest.mark.parametrize(
    "description", [LONG, "\U0001f469\u200d\U0001f4bb \u2764\ufe0f", "Pasted\u200b text."]
)
def test_raw_joiners_in_honest_text_are_fine_beside_an_accepted_error(description):
    add_by_hand(description)
    assert invoke("scan", "notes.json", "--lock", LOCK).exit_code == 0


@pytest.mark.parametrize("lock", ["facevalue.lock", "locks/"])
def test_with_nothing_new_the_lock_is_untouched(lock):
    approve(lock=lock)
    file = Path("locks/notes.lock" if lock.endswith("/") else lock)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    file.chmod(0o444)
    before = stamp_of(lock)
    done = approve(lock=lock)
    assert (done.exit_code, stamp_of(lock)) == (0, before) and "nothing new" in done.stdout


def test_a_read_only_lock_is_refused():
    approve()
    LOCK.chmod(0o444)
    for done in (approve(name="other"), invoke("revoke", "notes")):
        assert done.exit_code == 2 and "could not be written" in done.stderr and "Approved" not in done.stdout
    assert LOCK.read_bytes() == FIXTURE.read_bytes()


def test_a_folder_has_a_file_for_each_server_and_a_write_touches_only_its_own():
    approve(lock="locks/")
    Path("locks/README.md").write_text("Ours.")
    Path("locks/._notes.lock").write_bytes(b"\0")
    before, stamp = contents("locks"), stamp_of("locks")
    assert before["notes.lock"] == FIXTURE.read_bytes()

    approve(name="other", lock="locks")
    assert contents("locks").items() > before.items() and stamp_of("locks") != stamp
    assert invoke("scan", "notes.json", "--lock", "locks").exit_code == 0

    assert invoke("revoke", "other", "--lock", "locks").exit_code == 0
    assert contents("locks") == before


def test_every_name_gets_a_file_of_its_own_that_any_system_can_check_out():
    names = ["notes", "Notes", "../up", "a/b", "a:b", "con", ".hidden", "x" * 300, "\u7b14\u8bb0"]
    for name in names:
        assert approve({"tools": []}, name, "locks/").exit_code == 0
    files = list(contents("locks"))
    assert sorted(read_lock("locks")) == sorted(names) and len(files) == len(names)
    assert all(re.fullmatch(r"(?!con\.)[a-z0-9_][a-z0-9_+-]{,80}\.lock", file) for file in files)


@pytest.mark.parametrize("moved_to", ["all.lock", "notes.lock"])
def test_a_lock_moved_into_a_folder_works_and_the_next_write_splits_it(moved_to):
    approve(name="other")
    approve()
    before = read_lock(LOCK)
    Path("locks").mkdir()
    LOCK.rename(Path("locks", moved_to))
    assert read_lock("locks") == before

    assert "nothing new" in approve(lock="locks").stdout

    assert sorted(contents("locks")) == ["notes.lock", "other.lock"] and read_lock("locks") == before


def test_a_folder_with_a_bad_file_or_a_server_in_two_files_is_unusable_and_left_alone():
    approve({"tools": []}, lock="locks/")
    for text, cause in [(FIXTURE.read_bytes(), "also holds the server"), (b"version = 1", "uv.lock")]:
        Path("locks/uv.lock").write_bytes(text)
        before = contents("locks")
        done = approve(lock="locks")
        assert done.exit_code == 2 and cause in done.stderr and contents("locks") == before


def test_a_version_2_folder_opens_whole_and_only_new_kinds_need_that_version():
    folder = FIXTURE.with_name("version-2")
    servers = read_lock(folder)
    assert {name: list(approval.forms) for name, approval in servers.items()} == {
        "AGENTS.md": [("file", "AGENTS.md")],
        "mail": [("event", "received"), ("tool", "add")],
        "plain": [("tool", "add")],
    }
    with editing("copy/") as copy:
        copy.update(servers)
    assert contents("copy") == contents(folder)
    versions = {name[:4]: json.loads(text)["version"] for name, text in contents("copy").items()}
    assert versions == {"agen": 2, "mail": 2, "plai": 1}


def test_a_relative_lock_is_found_as_far_up_as_the_root_of_the_repository():
    top = Path.cwd()
    deep = top / "repository/a/b"
    deep.mkdir(parents=True)
    LOCK.touch()
    assert find_lock(LOCK, deep) == deep / LOCK
    (top / "repository/.git").write_text("gitdir: a worktree has a file here")
    assert find_lock(LOCK, deep) == deep / LOCK
    for folder in (top / "repository", deep.parent):
        shutil.copy(LOCK, folder)
        assert find_lock(LOCK, deep) == folder / LOCK
    assert find_lock(top / LOCK, deep) == top / LOCK


def test_making_a_lock_that_hides_the_repositorys_is_said(monkeypatch):
    approve()
    Path(".git").mkdir()
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    assert f"use --lock ..{os.sep}facevalue.lock" in approve().stdout
