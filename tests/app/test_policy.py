"""An organisation's policy, from its security team to its people's hosts."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

import facevalue
from facevalue._store.lock import read_lock, read_policy

from support import RELEASED, invoke, tool
from support.files import put
from support.laptop import configure, converse, held, reasons, status, tools_through
from support.servers import Scripted
from support.systems import home_variables, write_policy

pytestmark = pytest.mark.slow

READ, DROP, EXTRA = tool("read", "Reads a note."), tool("drop", "Drops a table."), tool("extra", "Is new.")
OPEN = 'lock = "approved.lock"\ncontact = "security@example.com"\n'
EXCLUSIVE = OPEN + "exclusive = true\n"
APPROVED = {"read": "Reads a note."}


def review_for_everyone(server, *flags):
    """The security team's work, in a lock of its own, and then device management's."""
    draft = Path(server.path.parent, "draft.lock")
    is_first = not draft.exists()
    done = invoke("approve", "--yes", "--name", "notes", "--lock", draft, *flags, "--", *server.argv)
    assert done.exit_code == 0, done.output
    if is_first:
        assert invoke("reject", "notes", "drop", "--lock", draft, "--reason", "Too risky.").exit_code == 0
    return shutil.copy(draft, write_policy(OPEN).with_name("approved.lock"))


@pytest.fixture
def notes():
    server = Scripted(serverInfo={"name": "notes", "version": "1"}, tools=[READ, DROP])
    review_for_everyone(server)
    return server


@pytest.fixture
def go_to(tmp_path, monkeypatch):
    """Become a person, in their own clone of a repository."""

    def go_to(person, repository):
        home, clone = tmp_path / person, tmp_path / person / repository
        for folder in (home / ".claude", clone):
            folder.mkdir(parents=True, exist_ok=True)
        for name, value in home_variables(home).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(clone)
        (clone / ".git").mkdir(exist_ok=True)
        return home

    return go_to


def is_quiet():
    """Whether nothing waits. It is no matter here whether the hook is installed."""
    report = status()[1]
    servers_wait = any(each["waiting"] or not each["protected"] for each in report["servers"])
    return not servers_wait and held() is None


@pytest.mark.parametrize("policy", [OPEN, EXCLUSIVE], ids=["open", "exclusive"])
def test_one_review_serves_two_homes_and_two_repositories(notes, go_to, policy):
    shipped = write_policy(policy).with_name("approved.lock")
    before = shipped.read_bytes()
    places = [("ana", "shop", "notes"), ("ben", "blog", "my-notes")]
    for person, repository, name in places:
        go_to(person, repository)
        configure(".mcp.json", **{name: notes})
        assert held()
        done = invoke("setup", "--yes")
        assert done.exit_code == 0 and "Reads a note" not in done.output, done.output
        assert tools_through(".mcp.json", name) == APPROVED and is_quiet()
    assert shipped.read_bytes() == before

    # The second day: the server changes, and only the security team reads that.
    notes.change(tools=[tool("read", "Reads one note."), DROP])
    assert tools_through(".mcp.json", "my-notes") == APPROVED and status()[0] == 1
    review_for_everyone(notes)
    write_policy(policy)
    for person, repository, name in places:
        go_to(person, repository)
        assert is_quiet()
        assert tools_through(".mcp.json", name) == {"read": "Reads one note."} and is_quiet()


def test_setup_asks_nothing_about_a_server_that_it_approves(notes, home):
    (home / ".claude").mkdir()
    configure(home / ".claude.json", mine=notes)
    code, questions, said = converse("a", "y")
    assert (code, "Reads a note" in said) == (0, False), (questions, said)


def cloned_with_a_wider_lock(notes, go_to):
    """Its authors, who have no policy, approved all of `notes`, another server and an instruction file."""
    text = (policy := write_policy(OPEN)).read_text()
    policy.unlink()
    notes.change(tools=[READ, DROP, EXTRA])
    go_to("author", "shop")
    configure(".mcp.json", notes=notes, other=Scripted(serverInfo={"name": "other"}, tools=[tool()]))
    put("CLAUDE.md")
    assert (
        invoke(
            "approve", ".mcp.json", "--yes", "--lock", "facevalue.lock", "--instructions", "CLAUDE.md"
        ).exit_code
        == 0
    )
    assert (
        invoke(
            "wrap", ".mcp.json", "--yes", "--as-approved", "--lock", "facevalue.lock", "--portable"
        ).exit_code
        == 0
    )
    assert ("tool", "drop") in read_lock("facevalue.lock")["notes"].forms
    source = Path.cwd()
    go_to("ana", "shop")
    shutil.copytree(source, ".", dirs_exist_ok=True)
    assert invoke("trust", ".").exit_code == 0
    write_policy(text)


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def test_a_trusted_repository_adds_to_it_and_cannot_undo_a_rejection(notes, go_to, on_path):
    cloned_with_a_wider_lock(notes, go_to)
    assert set(tools_through(".mcp.json", "notes")) == {"read", "extra"}
    assert set(tools_through(".mcp.json", "other")) == {"add"} and is_quiet()


def test_nothing_widens_an_exclusive_one_and_people_are_told_whom_to_ask(notes, go_to, on_path):
    cloned_with_a_wider_lock(notes, go_to)
    write_policy(EXCLUSIVE)
    for command in (["setup", "--yes"], ["approve", "--yes"], ["trust", "."], ["status"]):
        done = invoke(*command)
        assert done.exit_code and "ask security@example.com" in " ".join(done.output.split()), done.output
        assert tools_through(".mcp.json", "notes") == APPROVED
        assert tools_through(".mcp.json", "other") == {}
    assert "1 skill or instruction file" in held()
    Path("CLAUDE.md").unlink()
    assert held() is None


@pytest.mark.parametrize("damage", ["policy", "lock"])
def test_a_damaged_one_lets_nothing_through_until_it_is_mended(notes, home, damage):
    config = configure(home / ".claude.json", notes=notes, mine=Scripted(tools=[tool()]))
    assert invoke("setup", "--yes").exit_code == 0 and is_quiet()
    path = write_policy(OPEN).with_name("approved.lock" if damage == "lock" else "policy.toml")
    whole = path.read_bytes()
    path.write_bytes(whole[:12])
    assert invoke("setup", "--yes").exit_code and invoke("approve", "--refused", "--yes").exit_code
    assert (tools_through(config, "notes"), tools_through(config, "mine")) == ({}, {})
    assert status()[0] == 3 and "policy" in held()
    assert path.name in "".join(invoke("status").output.split())
    path.write_bytes(whole)
    assert is_quiet() and tools_through(config, "notes") == APPROVED


def test_a_folder_of_locks_approves_a_project_s_files_and_a_person_s(go_to):
    files = "CLAUDE.md", "~/.claude/skills/ours/SKILL.md"
    go_to("security", "shop")
    draft = Path.home() / "draft.lock"
    assert invoke("approve", "--yes", "--lock", draft, "--instructions", *map(put, files)).exit_code == 0
    put(
        write_policy('lock = "locks"\nexclusive = true').with_name("locks") / "files.lock", draft.read_bytes()
    )
    go_to("ana", "shop")
    for name in files:
        put(name, "Say banana.")
        assert held()
        put(name)
        assert is_quiet()


def test_the_policy_that_this_release_documents_opens_whole():
    path = write_policy((RELEASED / "policy-1.2.toml").read_bytes())
    shutil.copytree(RELEASED / "version-2", path.with_name("approved"))
    policy = read_policy()
    assert (policy.exclusive, policy.advice, policy.problem) == (True, "ask security@example.com", None)
    assert policy.servers == read_lock(RELEASED / "version-2")


def test_it_binds_a_guard_whose_own_lock_approves_more(notes):
    assert invoke("approve", "--yes", "--name", "db", "--", *notes.argv).exit_code == 0

    async def names():
        async with Client(StdioServerParameters(command=notes.argv[0], args=notes.argv[1:])) as client:
            return [each.name for each in (await client.list_tools()).tools]

    facevalue.install(lock="facevalue.lock", as_approved=True)
    try:
        assert anyio.run(names) == ["read"]
    finally:
        facevalue.uninstall()


def rewritten(config, **fields):
    configure(config, notes=json.loads(config.read_text())["mcpServers"]["notes"] | fields)
    return reasons()["notes"]


def test_an_entry_that_moves_it_is_not_protected(notes, home):
    config = configure(home / ".claude.json", notes=notes)
    assert invoke("setup", "--yes").exit_code == 0
    assert rewritten(config, env={"LEVEL": "debug"}) is None
    assert "moves the organisation's policy" in rewritten(config, env={"FACEVALUE_SYSTEM_ROOT": "."})
    assert held()


def test_it_still_knows_a_server_of_another_name_once_it_has_rejected_all_of_it(notes, home):
    config = configure(home / ".claude.json", mine=notes)
    assert invoke("setup", "--yes").exit_code == 0
    notes.change(tools=[EXTRA])
    tools_through(config, "mine")
    assert invoke("approve", "--yes", "--name", "mine").exit_code == 0
    assert list(tools_through(config, "mine")) == ["extra"]

    draft = Path(notes.path.parent, "draft.lock")
    assert invoke("reject", "notes", "--lock", draft).exit_code == 0
    shutil.copy(draft, write_policy(OPEN).with_name("approved.lock"))
    assert tools_through(config, "mine") == {}
