"""A kept answer expires when anything that it was worked out from changes, and only then."""

import os
import shutil
import time
from pathlib import Path

import pytest

from facevalue._store import cache

from support.files import put
from support.systems import posix_only


def look():
    skills = {str(path): path.read_text() for path in sorted(Path("skills").rglob("*.md"))}
    return [skills, os.path.isfile("absent/deep/file"), os.path.getsize("empty"), os.environ.get("PLACE")]


@pytest.fixture(params=["times", "content"])
def runs(request, monkeypatch):
    """Asks for the answer, which must be right, and tells whether it was worked out."""
    put("skills/a/SKILL.md", "one")
    put("empty", "")
    monkeypatch.setattr(cache, "_has_reliable_times", lambda path: request.param == "times")
    if request.param == "times":
        if os.name == "nt":
            pytest.skip("Windows gives no time of last change")
        time.sleep(0.02)

    def ask():
        calls = []
        assert cache.remembered("subject", lambda: calls.append(1) or look()) == look()
        return bool(calls)

    return ask


def edit_that_keeps_size_and_time():
    before = os.stat("skills/a/SKILL.md")
    put("skills/a/SKILL.md", "two")
    os.utime("skills/a/SKILL.md", ns=(before.st_atime_ns, before.st_mtime_ns))


def arrival_that_keeps_the_folders_time():
    before = os.stat("skills/a")
    put("skills/a/more.md")
    os.utime("skills/a", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        edit_that_keeps_size_and_time,
        arrival_that_keeps_the_folders_time,
        lambda: put("skills/b/SKILL.md"),
        lambda: shutil.rmtree("skills/a"),
        lambda: put("absent/deep/file"),
        lambda: put("empty", "full"),
    ],
)
def test_a_change_on_disk_is_seen(runs, change):
    assert runs() and not runs()
    change()
    assert runs() and not runs()


def test_only_what_was_looked_at_counts(runs, monkeypatch):
    runs()
    put("unrelated")
    monkeypatch.setenv("UNRELATED", "1")
    assert not runs()
    monkeypatch.setenv("PLACE", "1")
    assert runs()
    assert not runs()


@posix_only("links")
def test_a_link_is_followed_to_its_present_target(runs):
    Path("skills/a/link.md").symlink_to(put("~/one/target", "one"))
    runs()
    put("~/one/target", "three")
    assert runs()
    Path("~/one").expanduser().rename(Path.home() / "old")
    put("~/one/target", "other")
    assert runs()


@posix_only("a time of last change")
@pytest.mark.parametrize(("seconds", "reliable"), [(0, False), (3, True)])
def test_times_are_not_relied_on_while_another_edit_could_share_them(monkeypatch, seconds, reliable):
    changed = put("new").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: changed + seconds * 10**9)
    assert cache._has_reliable_times("new") is reliable


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data.replace(b"one", b"two")])
def test_a_damaged_answer_is_worked_out_again(runs, damage):
    runs()
    path = Path(cache._file_for("subject"))
    path.write_bytes(damage(path.read_bytes()))
    assert runs() and not runs()


def test_it_works_where_nothing_can_be_kept(runs):
    put(Path(cache._file_for("subject")).parent, "not a folder")
    assert runs() and runs()


def test_no_value_of_a_variable_is_kept_and_python_is_left_as_it_was(monkeypatch):
    monkeypatch.setenv("API_KEY", "k9x2m4q7")
    before = os.stat, os.path.isdir, type(os.environ).__getitem__
    cache.remembered("subject", lambda: bool(os.environ["API_KEY"]))
    assert b"k9x2m4q7" not in Path(cache._file_for("subject")).read_bytes()
    assert (os.stat, os.path.isdir, type(os.environ).__getitem__) == before
