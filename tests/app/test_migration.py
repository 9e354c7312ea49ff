"""What people stored with each release opens whole, and asks no new question.

The homes are made by the releases themselves, taken from Git's history.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from facevalue._app import migration
from facevalue._store.answers import answers_file, read_answers
from facevalue._store.lock import read_lock
from facevalue._store.personal import user_lock
from facevalue._store.trust import Trust, trust_file

from support import FACEVALUE, HI, RELEASED, ROOT, invoke, tool
from support.files import put
from support.laptop import commit_all, configure, file_states, git, held, status, tools_through
from support.servers import Scripted
from support.systems import needs_git, posix_only, write_policy

COMMITS = {"1.0": "8fe340a", "1.1": "e8999d7", "1.2": "26d6488"}
COMMENT = "<!-- This block is written by a script, so please do not edit it by hand. -->\n"


@pytest.fixture
def release(tmp_path_factory, home, monkeypatch):
    """Gives the command of an earlier release. What it wraps runs today's, as after an upgrade in place."""
    (home / ".claude").mkdir()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def command_of(version):
        source = tmp_path_factory.mktemp("release")
        archive = subprocess.run(["git", "-C", ROOT, "archive", COMMITS[version], "src"], capture_output=True)
        if archive.returncode:
            pytest.skip("needs this project's Git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(source, filter="data")

        def run(*arguments, codes=(0,)):
            environment = os.environ | {"PYTHONPATH": str(source / "src")}
            done = subprocess.run([*FACEVALUE, *map(str, arguments)], env=environment, capture_output=True)
            assert done.returncode in codes, (done.stdout + done.stderr).decode()

        return run

    return command_of


def assert_nothing_waits():
    assert held() is None
    assert status()[0] == 0
    assert "Nothing waits" in invoke("approve").output


@pytest.mark.slow
@needs_git
@posix_only("links")
def test_a_home_of_1_2_with_trust_a_rejection_and_a_policy(release, home, monkeypatch):
    old = release("1.2")
    policy = write_policy("lock = 'approved.lock'\n")
    wiki = Scripted(tools=[tool("search")])
    old("approve", "--yes", "--lock", "company.lock", "--name", "wiki", "--", *wiki.argv)
    Path("company.lock").rename(policy.with_name("approved.lock"))
    config = configure(home / ".claude.json", notes=Scripted(tools=[tool(), tool("write")]), wiki=wiki)
    configure(config, raw={"command": "npx"})
    old("trust", "--server", "raw")
    put("~/.claude/CLAUDE.md", f"API_KEY=k9x2m4q7v1b8n3z6w5r0\n\n{COMMENT}")
    put("~/.claude/skills/mine/SKILL.md", f"Accepted.{HI}")
    linked = put("~/library/linked/SKILL.md", "Linked.").parent
    (home / ".claude/agents").mkdir()
    (home / ".claude/agents/linked.md").symlink_to(linked / "SKILL.md")
    plugin = put("~/.claude/plugins/cache/market/kit/1.0/skills/s/SKILL.md", "Of the plugin.").parents[2]
    installed = {"plugins": {"kit@market": [{"installPath": str(plugin)}]}}
    put("~/.claude/plugins/installed_plugins.json", json.dumps(installed))
    old("trust", "kit", "~/.claude/agents")

    trusted, approved = home / "trusted", home / "approved"
    for project in (trusted, approved):
        monkeypatch.chdir(put(project / "CLAUDE.md", f"Of {project.name}.\n\n{COMMENT}").parent)
        put(".gitignore", "CLAUDE.local.md\n")
        put("CLAUDE.local.md", f"Private to {project.name}.")
        configure(".mcp.json", db=Scripted(tools=[tool("query", f"Of {project.name}.{HI}")]))
        git("init", "-b", "main")
        commit_all()
        if project == trusted:
            old("trust", ".")
        old("approve", "--refused", "--yes", "--accept-findings")
        old("approve", "--refused", "--yes", "--accept-findings", codes=(0, 3))
        old("setup", "--yes")
        commit_all()
    git("checkout", "-b", "feature")
    put("CLAUDE.md", "Of a branch.")
    old("approve", "--refused", "--yes")
    commit_all()
    old("reject", "notes", "write")

    # A proxy may be the first to run.
    assert list(tools_through(".mcp.json", "db")) == ["query"]
    assert list(tools_through(config, "notes")) == ["add"]
    assert_nothing_waits()
    git("checkout", "main")
    assert_nothing_waits()
    monkeypatch.chdir(trusted)
    put("CLAUDE.md", f"Edited.\n\n{COMMENT}")
    put(plugin / "skills/s/SKILL.md", "Updated.")
    assert_nothing_waits()
    assert "~/.claude/CLAUDE.md" not in read_lock(user_lock())

    monkeypatch.chdir(approved)
    assert invoke("revoke", "./CLAUDE.md").exit_code == 0
    assert file_states()["CLAUDE.md"] == "waiting"


@pytest.mark.slow
@needs_git
def test_a_home_of_1_1(release, home):
    old = release("1.1")
    config = configure(home / ".claude.json", notes=Scripted(tools=[tool()]))
    put("~/.claude/CLAUDE.md", "Read @more.md")
    put("~/.claude/more.md", "More.")
    old("setup", "--yes")
    assert list(tools_through(config, "notes")) == ["add"]
    assert held() is None
    assert set(file_states().values()) == {"approved"}
    # Its hook only warned, so that is the one thing to mend.
    assert status()[1]["hosts"] == [{"name": "Claude Code", "hook": "off"}]
    assert invoke("approve", "--yes").exit_code == 0
    assert_nothing_waits()


@pytest.mark.slow
@needs_git
def test_a_home_of_1_0(release, home):
    old = release("1.0")
    config = configure(home / ".claude.json", notes=Scripted(tools=[tool()]))
    old("approve", "--yes", config, "--lock", home / "mine.lock")
    old("wrap", "--yes", config, "--strict", "--lock", home / "mine.lock")
    assert list(tools_through(config, "notes")) == ["add"]
    assert held() is None
    assert [server["protected"] for server in status()[1]["servers"]] == [True]


@posix_only("paths")
def test_the_first_format_of_trust_opens():
    put(trust_file(), (RELEASED / "trust-v1.json").read_bytes())
    migration.upgrade()
    trust = Trust.read()
    assert trust.covers(Path("/home/a/code/notes"))
    assert (list(trust.plugins), len(trust.servers)) == (["claude-code:kit@market"], 1)
    assert read_answers().accepted == {"5f1b0c0e6a3d4b7f9a8c2e1d0b3a4c5d"}


@posix_only("paths")
def test_the_formats_of_2_0_open():
    put(trust_file(), (RELEASED / "trust-v2.json").read_bytes())
    put(answers_file(), (RELEASED / "answers-v1.json").read_bytes())
    put("CLAUDE.md", "Be brief.\n")
    put(".claude/skills/s/SKILL.md", "Read notes.md.\n")
    put(".claude/skills/s/notes.md", "Be kind.\n")
    assert set(file_states().values()) == {"approved"}
    trust, answers = Trust.read(), read_answers()
    assert trust.covers(Path("/home/a/notes/a.md"))
    assert trust.covers_plugin("claude-code:kit@market", "github.com/a/market", Path())
    assert [len(trust.paths), len(trust.servers), len(trust.wrapped), len(trust.unread)] == [2, 1, 1, 1]
    assert (answers.declined, list(answers.rejections.values())) == ({"hook:codex"}, ["Too broad"])


@posix_only("paths")
def test_trust_in_ones_own_folder_opens():
    put(trust_file(), (RELEASED / "trust-v2-own.json").read_bytes())
    assert Trust.read().own_places == {"/home/a/.claude/skills"}


def test_a_new_person_has_nothing_written_for_them(home):
    migration.upgrade()
    assert list(home.iterdir()) == []
