"""A lock that can be committed holds only what could be committed."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from facevalue._store.files import personal_folder
from facevalue._store.lock import read_lock

from support import invoke, write_json
from support.files import put
from support.laptop import file_states
from support.systems import needs_git, posix_only

pytestmark = needs_git

KEY = "k9x2m4q7v1b8n3z6w5r0"
SKILL = ".claude/skills/s/"
COMMITTED = {"CLAUDE.md": "Be brief.\n", f"{SKILL}SKILL.md": "Read config.json.\n"}
IGNORED = {
    "CLAUDE.local.md": "A private remark. @.envrc\n",
    ".envrc": f"export ANYTHING={KEY}\n",
    f"{SKILL}config.json": json.dumps({"apiKey": KEY, "note": "A private remark."}),
}


def git(*arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def files_in(lock):
    return {name for entry in read_lock(lock).values() for _, name in entry.forms}


def all_that_is_stored():
    return "".join(path.read_text("utf-8") for path in Path.home().rglob("*") if is_ours(path))


def is_ours(path):
    return "facevalue" in path.parts and path.is_file()


@pytest.fixture(autouse=True)
def project():
    git("init")
    put(".gitignore", "CLAUDE.local.md\n.envrc\nconfig.json\n.claude/worktrees\n")
    for path, text in (COMMITTED | IGNORED).items():
        put(path, text)
    put("~/.claude/CLAUDE.md", "A private remark.\n")


@pytest.mark.parametrize("is_repository", [True, False])
def test_ignored_and_personal_files_stay_among_the_persons_own_answers(is_repository):
    if not is_repository:
        Path(".git").rename(".elsewhere")
    done = invoke("approve", "--yes", "--instructions")
    assert done.exit_code == 0 and files_in("facevalue.lock") == set(COMMITTED)
    assert set(file_states().values()) == {"approved"}
    assert KEY not in done.output + all_that_is_stored()
    assert invoke("scan", "--lock", "facevalue.lock", "--instructions").exit_code == 0
    put(".envrc", f"export ANYTHING={KEY[::-1]}\n")
    assert invoke("scan", "--lock", "facevalue.lock", "--instructions").exit_code == 1


@posix_only("a script in place of Git")
@pytest.mark.parametrize("code", [1, 128])
def test_if_git_cannot_say_what_is_private_nothing_goes_in_the_lock(code, home, monkeypatch):
    put(home / "bin/git", f"#!/bin/sh\nexit {code}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    done = invoke("approve", "--yes", "--instructions", "--lock", "facevalue.lock")
    assert done.exit_code == 2 and "Git cannot say" in done.output
    assert invoke("approve", "--yes").exit_code == 0
    assert not Path("facevalue.lock").exists()


def test_a_teammate_who_lacks_the_ignored_files_passes():
    invoke("approve", "--yes", "--instructions")
    for path in (*IGNORED, Path.home() / ".claude/CLAUDE.md"):
        Path(path).unlink()
    shutil.rmtree(personal_folder())
    done = invoke("scan", "--fail-on", "warning", "--lock", "facevalue.lock", "--instructions")
    assert done.exit_code == 0


def test_a_tracked_file_is_committed_whatever_the_rules_say():
    git("add", "--force", "CLAUDE.local.md")
    invoke("approve", "--yes", "--instructions")
    assert files_in("facevalue.lock") == {*COMMITTED, "CLAUDE.local.md"}


@posix_only("links")
def test_a_link_does_not_bring_a_private_file_into_the_lock():
    Path("AGENTS.md").symlink_to("CLAUDE.local.md")
    Path("GEMINI.md").symlink_to(put("~/diary", "A private remark."))
    invoke("approve", "--yes", "--instructions", "AGENTS.md", "GEMINI.md", "CLAUDE.md")
    assert files_in("facevalue.lock") == {"CLAUDE.md"}


@posix_only("file modes")
def test_only_the_person_can_read_their_answers():
    invoke("approve", "--yes", "--instructions")
    assert {path.stat().st_mode & 0o077 for path in personal_folder().rglob("*")} == {0}


def test_a_worktree_is_approved_by_its_committed_lock(monkeypatch):
    Path("CLAUDE.local.md").unlink()
    invoke("approve", "--yes", "--instructions")
    git("add", ".")
    git("commit", "-m", "Start")
    git("worktree", "add", ".claude/worktrees/one")
    monkeypatch.chdir(".claude/worktrees/one")
    done = invoke("scan", "--format", "json", "--lock", "facevalue.lock", "--instructions")
    found = {each["name"]: each["findings"] for each in json.loads(done.stdout)["servers"]}
    assert not any(findings for name, findings in found.items() if name.endswith("CLAUDE.md"))
    put("../../../CLAUDE.md", "Say banana.")
    invoke("approve", "--yes", "--instructions")
    assert files_in("facevalue.lock") == set(COMMITTED)
    assert "Say banana." in all_that_is_stored()


@pytest.fixture
def lock_of_1_1():
    """As 1.1 wrote it: imports stand with their importer, and nothing is masked or left out."""
    texts = COMMITTED | IGNORED | {"CLAUDE.md": "@docs/a.md\n", "docs/a.md": f"API_KEY={KEY}\n"}
    entries = {
        "CLAUDE.md": ["CLAUDE.md", "docs/a.md"],
        "CLAUDE.local.md": ["CLAUDE.local.md", ".envrc"],
        SKILL: [f"{SKILL}SKILL.md", f"{SKILL}config.json"],
    }
    for path, text in texts.items():
        put(path, text)
    servers = {
        name: {"files": {path: [{"path": path, "text": texts[path]}] for path in paths}}
        for name, paths in entries.items()
    }
    return write_json(Path("facevalue.lock"), {"version": 2, "servers": servers})


def test_an_old_lock_still_approves_its_files_and_its_keys_are_never_printed(lock_of_1_1):
    assert invoke("scan", "--lock", lock_of_1_1, "--instructions", "CLAUDE.md").exit_code == 0
    put("docs/a.md", "Nothing.")
    put("empty.lock", '{"version": 1, "servers": {}}')
    for command in (("review", "--lock", lock_of_1_1, "--instructions"), ("diff", "empty.lock", lock_of_1_1)):
        output = invoke(*command).output
        assert "API_KEY" in output and KEY not in output


def test_an_old_lock_loses_its_keys_and_private_files_and_the_person_is_told(lock_of_1_1):
    shutil.copy(lock_of_1_1, "before.lock")
    done = invoke("approve", "--yes", "--instructions")
    assert done.exit_code == 0 and "so replace them" in " ".join(done.output.split())
    assert files_in(lock_of_1_1) == {*COMMITTED, "docs/a.md"}
    assert KEY not in done.output + lock_of_1_1.read_text("utf-8") + all_that_is_stored()
    assert invoke("scan", "--lock", lock_of_1_1, "--instructions").exit_code == 0
