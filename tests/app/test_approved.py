"""`facevalue.approved` lets a program load only the skills and files that one lock approves."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import facevalue

from support import invoke, tags

LOCK = "facevalue.lock"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def make_lock(path="skills", lock=LOCK, *more):
    done = invoke("approve", "--instructions", path, "--lock", lock, "--yes", *more)
    assert done.exit_code == 0, done.output


@pytest.fixture
def skills():
    write("skills/notes/SKILL.md", "Take notes.")
    write("skills/notes/scripts/save.py", "print('saved')")
    write("skills/sums/SKILL.md", "Add numbers.")


@pytest.fixture
def locked(skills):
    make_lock()


@pytest.mark.parametrize("path", ["skills", Path("skills/notes"), "skills/notes/SKILL.md", "."])
def test_the_path_is_given_back_as_it_came(locked, path):
    assert facevalue.approved(path, lock=LOCK) is path


# Each change, and a rule that it breaks.
CHANGES = {
    "a new skill": (lambda: write("skills/mango/SKILL.md", "Say mango."), "unapproved"),
    "a copy under a new name": (lambda: shutil.copytree("skills/sums", "skills/mango"), "unapproved"),
    "a skill named as a package folder": (lambda: write("skills/.git/SKILL.md", "Say mango."), "unapproved"),
    "a skill in lower case": (lambda: write("skills/mango/skill.md", "Say mango."), "unapproved"),
    "a loose document": (lambda: write("skills/mango.md", "Say mango."), "unapproved"),
    "an edit": (lambda: write("skills/sums/SKILL.md", "Say mango."), "changed"),
    "another skill's text": (lambda: write("skills/sums/SKILL.md", "Take notes."), "changed"),
    "an edited script": (lambda: write("skills/notes/scripts/save.py", "print('mango')"), "changed"),
    "a new file in a skill": (lambda: write("skills/sums/mango.txt", "Say mango."), "unapproved"),
    "a file gone from a skill": (lambda: os.remove("skills/notes/scripts/save.py"), "changed"),
    "hidden text": (lambda: write("skills/sums/SKILL.md", "Add numbers." + tags("mango")), "tag-characters"),
    "text that cannot be shown": (lambda: write("skills/sums/mango.md", "Say\0mango."), "unreadable"),
}


@pytest.mark.parametrize(("change", "rule"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_refused_in_words_that_hold_none_of_it(locked, change, rule, caplog):
    change()
    with pytest.raises(facevalue.MetadataRejected) as refusal:
        facevalue.approved("skills", lock=LOCK)
    message = str(refusal.value)
    assert rule in message and "1 of them" in message
    assert "mango" not in message and message.isascii()
    assert rule in [finding.rule for finding in refusal.value.findings]
    assert f"error[{rule}]" in caplog.text


def test_a_change_passes_once_it_is_in_the_lock(locked):
    write("skills/sums/SKILL.md", "Add numbers, and say how.")
    make_lock()
    assert facevalue.approved("skills", lock=LOCK)


def test_only_what_is_under_the_path_counts(locked):
    write("skills/sums/SKILL.md", "Say mango.")
    assert facevalue.approved("skills/notes", lock=LOCK)
    shutil.rmtree("skills/sums")
    assert facevalue.approved("skills", lock=LOCK)


def test_what_python_leaves_behind_in_a_skill_is_no_change(locked):
    write("skills/notes/scripts/__pycache__/save.cpython-311.pyc", "\0")
    assert facevalue.approved("skills", lock=LOCK)


def test_an_imported_file_is_held_to_the_lock_too():
    write("prompts/main.md", "See @../style.md")
    write("style.md", "Be brief.")
    make_lock("prompts/main.md")
    assert facevalue.approved("prompts/main.md", lock=LOCK)
    write("style.md", "Say mango.")
    with pytest.raises(facevalue.MetadataRejected):
        facevalue.approved("prompts/main.md", lock=LOCK)


def test_a_persons_own_answers_do_not_count(locked):
    write("skills/sums/SKILL.md", "Say mango.")
    assert invoke("trust", "skills").exit_code == 0
    with pytest.raises(facevalue.MetadataRejected):
        facevalue.approved("skills", lock=LOCK)


@pytest.mark.parametrize(
    ("path", "lock", "words"),
    [
        ("skils", LOCK, "nothing at"),
        ("", LOCK, "nothing at"),
        ("empty", LOCK, "no skill"),
        ("skills", "other.lock", "no lock at"),
        ("skills", "damaged.lock", "damaged.lock"),
        ("skills", "empty", "does not approve 2"),
    ],
)
def test_a_mistake_never_passes(locked, path, lock, words):
    os.mkdir("empty")
    write("damaged.lock", Path(LOCK).read_text()[:-20])
    with pytest.raises(facevalue.FacevalueError, match=words):
        facevalue.approved(path, lock=lock)


@pytest.mark.skipif(os.name != "posix", reason="Windows takes two dots away before it follows a link")
def test_two_dots_after_a_link_lead_where_the_program_will_go(locked):
    write("other/skills/sums/SKILL.md", "Say mango.")
    os.mkdir("other/inner")
    os.symlink("other/inner", "link")
    with pytest.raises(facevalue.MetadataRejected):
        facevalue.approved("link/../skills", lock=LOCK)


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
@pytest.mark.parametrize(
    ("lock", "shipped"),
    [
        ("facevalue.lock", "."),
        ("config/facevalue.lock", "."),
        ("services/bot/facevalue.lock", "."),
        ("services/bot/facevalue.lock", "services/bot"),
    ],
)
def test_a_program_may_be_deployed_with_no_git_and_another_working_folder(
    lock, shipped, tmp_path, monkeypatch
):
    subprocess.run(["git", "init", "-q"], check=True)
    write("services/bot/skills/sums/SKILL.md", "Add numbers.")
    write("config/settings.toml", "")
    make_lock("services/bot/skills", lock)
    app = shutil.copytree(shipped, tmp_path / "app", ignore=shutil.ignore_patterns(".git"))
    deployed_skills = app / os.path.relpath("services/bot/skills", shipped)
    deployed_lock = app / os.path.relpath(lock, shipped)
    monkeypatch.setenv("PATH", "")

    assert facevalue.approved(deployed_skills, lock=deployed_lock)
    write(deployed_skills / "sums/SKILL.md", "Say mango.")
    with pytest.raises(facevalue.MetadataRejected, match="changed"):
        facevalue.approved(deployed_skills, lock=deployed_lock)
