"""Finding, reading and following an organisation's policy."""

import os
import shutil
from pathlib import Path, PurePath

import pytest

from facevalue._base.errors import UnusableLock
from facevalue._policy.approval import Approval
from facevalue._store import policy_file
from facevalue._store.in_force import LockWatcher
from facevalue._store.lock import editing, read_policy
from facevalue._store.lock_format import dump

from support import HI, tool
from support.systems import posix_only, write_policy

NOTES = {"notes": Approval({("tool", "read"): [tool("read")]})}


def ship(text='lock = "approved.lock"\n'):
    path = write_policy(text).with_name("approved.lock")
    path.write_text(dump(NOTES))
    return path


@pytest.mark.parametrize(
    ("platform", "own", "moved"),
    [
        ("linux", "/etc", "/image/etc"),
        ("darwin", "/Library/Application Support", "/image/Library/Application Support"),
        ("win32", "C:/ProgramData", "/image/ProgramData"),
    ],
)
def test_no_variable_hides_a_policy_in_the_system_s_own_place(platform, own, moved):
    def folders(**environ):
        return [PurePath(place).parent.parent.as_posix() for place in policy_file.places(platform, environ)]

    assert folders() == [own]
    assert folders(FACEVALUE_SYSTEM_ROOT="/image") == [own, moved]
    assert folders(PROGRAMDATA="D:/Data") == ([own, "D:/Data"] if platform == "win32" else [own])


def test_with_no_policy_nothing_changes():
    assert not read_policy()
    assert read_policy().applied("notes", NOTES["notes"]) is NOTES["notes"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_is_read_however_it_was_saved(encoding, newline):
    lines = ["# Caf\u00e9", "lock = 'approved.lock'", "exclusive = true", 'contact = "the security team"']
    ship(newline.join(lines).encode(encoding))
    policy = read_policy()
    assert (policy.servers, policy.exclusive, policy.advice) == (NOTES, True, "ask the security team")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no lock"),
        ("exclusive = false", "names no lock"),
        ('lock = "a\\u0000"', "names no lock"),
        ('lock = "approved.lock"\nexclusiv = true', 'the key "exclusiv"'),
        (f'lock = "approved.lock"\n"{HI}" = 1', "the key"),
        ('lock = "approved.lock"\nexclusive = "true"', "true or false"),
        ("lock = 1", "text in quotes"),
        ("lock = approved.lock", "not valid TOML"),
        ('lock = "C:\\ProgramData\\facevalue\\approved.lock"', "single quotes"),
        ('lock = "C:\\Users\\approved.lock"', "single quotes"),
        ("lock = " + "[" * 5000, "not valid TOML"),
        ("#" * 100_000, "larger"),
        (b"# Caf\xe9", "save it as UTF-8"),
        ('lock = "gone.lock"', "gone.lock is missing"),
        ('lock = "policy.toml"', "is unusable: "),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_one_that_cannot_be_read_approves_nothing_and_says_why(text, cause):
    ship(text)
    policy = read_policy()
    assert cause in policy.problem.cause
    assert "policy.toml" in policy.problem.advice
    assert HI not in str(policy.problem)
    assert policy.applied("notes", NOTES["notes"]) is None


@posix_only("symbolic links and named pipes")
@pytest.mark.parametrize(
    "make", [Path.mkdir, lambda path: os.mkfifo(path), lambda path: path.symlink_to("gone")]
)
def test_whatever_else_stands_in_its_place_approves_nothing(make):
    path = write_policy("")
    path.unlink()
    make(path)
    assert read_policy().problem


@pytest.mark.parametrize("is_folder", [False, True])
def test_its_lock_is_never_written(is_folder):
    path = ship('lock = "."' if is_folder else 'lock = "approved.lock"')
    names = [path, *([path.parent, path.with_name("new.lock")] if is_folder else [])]
    if os.name == "posix":
        names.append(Path("link.lock"))
        names[-1].symlink_to(path)
    for name in names:
        with pytest.raises(UnusableLock, match="never writes"), editing(name) as servers:
            servers.clear()
    assert read_policy().servers == NOTES
    with editing(shutil.copy(path, "copy.lock")) as servers:
        servers.clear()


def test_a_running_program_follows_it_as_it_arrives_breaks_is_mended_and_leaves(monkeypatch):
    monkeypatch.setattr("facevalue._store.in_force._POLL_SECONDS", 0)
    Path("own.lock").write_text(dump(NOTES))
    complaints = []
    watcher = LockWatcher("own.lock", "notes", complaints.append)
    plain = watcher.current()
    path = ship()
    assert watcher.current().policy.servers == NOTES
    assert watcher.current() is watcher.current()
    path.write_text("{")
    assert watcher.current().in_force(set()) == {"notes": Approval()}
    assert watcher.current() is watcher.current()
    assert len(complaints) == 1
    ship()
    assert watcher.current().policy.problem is None
    shutil.rmtree(path.parent)
    assert watcher.current() == plain and not hasattr(watcher.current(), "policy")


def test_a_variable_that_moves_it_is_named_and_one_that_repeats_its_place_is_not():
    assert policy_file.moved_by([("TOKEN", "x"), ("FACEVALUE_SYSTEM_ROOT", ".")]) == "FACEVALUE_SYSTEM_ROOT"
    assert policy_file.moved_by([("FACEVALUE_SYSTEM_ROOT", "")]) == "FACEVALUE_SYSTEM_ROOT"
    assert policy_file.moved_by([("ProgramData", "D:/Mine")], "win32") == "ProgramData"
    assert policy_file.moved_by([("ProgramData", "C:/ProgramData")], "win32") is None
    assert policy_file.moved_by([("PROGRAMDATA", "D:/Mine")], "linux") is None
