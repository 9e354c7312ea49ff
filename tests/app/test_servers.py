"""A server is known by its name in the lock, and the answer that it has is the same wherever it is asked."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from facevalue._cli.prompts import Terminal
from facevalue._policy.choice import Choice
from facevalue._store.lock import editing, read_lock
from facevalue._store.personal import user_lock

from support import HI, invoke, tool, write_json
from support.files import put
from support.laptop import commit_all, configure, converse, entry, git, held, reasons, status, tools_through
from support.servers import Host, Scripted
from support.systems import needs_git

pytestmark = pytest.mark.slow

READ, WRITE = tool("read", "Reads."), tool("write", "Writes.")


@pytest.fixture(autouse=True)
def laptop(home, monkeypatch):
    (home / ".claude").mkdir()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def succeeds(*command, **options):
    done = invoke(*command, **options)
    assert done.exit_code == 0, done.output
    return done.output


def arguments_of(config, name):
    arguments = json.loads(Path(config).read_text())["mcpServers"][name]["args"]
    return arguments[arguments.index("proxy") + 1 :]


def name_in_lock(config, name):
    arguments = arguments_of(config, name)
    return arguments[arguments.index("--name") + 1]


def waiting_items():
    return {each["name"]: each["waiting"] for each in status()[1]["servers"]}


# Servers of one name


@pytest.fixture
def projects(tmp_path):
    """Two projects whose folders have one name, each with a server `db`."""
    servers = {}
    for parent, text in (("play", "A scratch copy."), ("work", "PRODUCTION.")):
        project = tmp_path / parent / "shop"
        servers[project] = Scripted(tools=[tool(description=text)])
        configure(project / ".mcp.json", db=servers[project])
    return servers


def assert_each_keeps_its_own(projects, monkeypatch):
    play, work = projects
    projects[work].change(tools=[tool(description="A scratch copy.")])
    assert tools_through(work / ".mcp.json", "db") == {"add": "PRODUCTION."}
    assert tools_through(play / ".mcp.json", "db") == {"add": "A scratch copy."}
    monkeypatch.chdir(play)
    assert waiting_items() == {"db": 0}
    monkeypatch.chdir(work)
    assert waiting_items() == {"db": 1}


def test_two_projects_servers_of_one_name_never_share_an_approval(projects, monkeypatch):
    for project in projects:
        monkeypatch.chdir(project)
        succeeds("setup", "--yes")
    assert list(read_lock(user_lock())) == ["db", "db@shop"]
    assert_each_keeps_its_own(projects, monkeypatch)
    succeeds("revoke", "db")
    assert list(read_lock(user_lock())) == ["db"]
    assert reasons() == {"db": "it is not approved"}


def test_nor_do_they_in_a_lock_that_the_person_names(projects, monkeypatch, tmp_path):
    lock = tmp_path / "all.lock"
    for project in projects:
        monkeypatch.chdir(project)
        succeeds("approve", ".mcp.json", "--yes", "--lock", lock)
        succeeds("wrap", ".mcp.json", "--yes", "--as-approved", "--lock", lock)
    assert_each_keeps_its_own(projects, monkeypatch)


def test_nor_does_a_server_that_was_blocked_and_so_is_not_in_the_lock(projects, monkeypatch):
    play, work = projects
    projects[play].change(tools=[tool(description=HI)])
    monkeypatch.chdir(play)
    assert invoke("approve", "--yes").exit_code == 1
    monkeypatch.chdir(work)
    succeeds("setup", "--yes")
    assert name_in_lock(play / ".mcp.json", "db") != name_in_lock(work / ".mcp.json", "db")


def test_each_gets_its_own_name_back_after_unwrap_and_is_not_even_started(projects, monkeypatch):
    for project in projects:
        monkeypatch.chdir(project)
        succeeds("setup", "--yes")
    succeeds("unwrap", "--all", "--yes")
    started = [server.pids for server in projects.values()]
    for project in reversed(projects):
        monkeypatch.chdir(project)
        succeeds("setup", "--yes")
    assert [server.pids for server in projects.values()] == started
    assert_each_keeps_its_own(projects, monkeypatch)


def test_a_wrapped_entry_keeps_its_name_when_its_project_moves(projects, monkeypatch, tmp_path):
    play, _ = projects
    monkeypatch.chdir(play)
    succeeds("setup", "--yes")
    monkeypatch.chdir(shutil.copytree(play, tmp_path / "moved"))
    assert reasons() == {"db": None}
    assert held() is None


def test_hosts_that_run_the_same_server_share_its_approval(home):
    notes = Scripted(tools=[READ])
    configure(home / ".claude.json", notes=notes)
    succeeds("setup", "--yes")
    configure(home / ".cursor/mcp.json", notes=notes)
    started = notes.pids
    succeeds("approve", "--yes")
    assert notes.pids == started
    assert list(read_lock(user_lock())) == ["notes"]


def install_plugin(home, repository="acme/market", **servers):
    marketplace = {"source": {"source": "github", "repo": repository}}
    write_json(put(home / ".claude/plugins/known_marketplaces.json"), {"market": marketplace})
    root = home / ".claude/plugins/cache/market/kit/1.0"
    config = configure(root / ".mcp.json", **servers)
    record = {"version": 2, "plugins": {"kit@market": [{"scope": "user", "installPath": str(root)}]}}
    write_json(home / ".claude/plugins/installed_plugins.json", record)
    write_json(home / ".claude/settings.json", {"enabledPlugins": {"kit@market": True}})
    return config


def test_a_plugins_entry_and_ones_own_stay_equal_so_that_claude_code_still_skips_one(home):
    server = Scripted(tools=[READ])
    own = configure(home / ".claude.json", mine=server)
    plugins = install_plugin(home, theirs=server)
    succeeds("setup", "--yes")
    assert arguments_of(own, "mine") == arguments_of(plugins, "theirs")
    assert tools_through(own, "mine") == {"read": "Reads."}


# Rejecting by name


def test_a_rejection_reaches_every_entry_of_that_name(home):
    notes = Scripted(tools=[READ, WRITE])
    configs = [
        configure(home / ".claude.json", notes=notes),
        configure(home / ".cursor/mcp.json", notes=entry(notes) | {"env": {"LEVEL": "debug"}}),
    ]
    succeeds("setup", "--yes")
    assert len(read_lock(user_lock())) == 2
    succeeds("reject", "notes", "write")
    assert [list(tools_through(config, "notes")) for config in configs] == [["read"], ["read"]]
    succeeds("revoke", "notes", "write")
    assert not any(each.rejected for each in read_lock(user_lock()).values())


@pytest.fixture
def team():
    """A repository whose server is protected for the team."""
    server = Scripted(tools=[READ, WRITE])
    configure(".mcp.json", notes=server)
    git("init")
    commit_all()
    succeeds("setup", "--yes")
    commit_all()
    return server


@needs_git
def test_a_rejection_holds_on_an_older_branch_and_in_a_worktree_until_it_is_revoked(
    team, tmp_path, monkeypatch
):
    git("branch", "older")
    succeeds("reject", "notes", "write")
    commit_all()
    git("worktree", "add", tmp_path / "older", "older")
    monkeypatch.chdir(tmp_path / "older")
    assert not read_lock("facevalue.lock")["notes"].rejected
    assert list(tools_through(".mcp.json", "notes")) == ["read"]
    assert status()[0] == 0
    assert invoke("revoke", "notes", "write", env={"CLAUDECODE": "1"}).exit_code == 2
    assert "Took back 1 rejection" in succeeds("revoke", "notes", "write")
    git("checkout", "facevalue.lock")
    assert list(tools_through(".mcp.json", "notes")) == ["read", "write"]


# A repository's lock


def as_a_teammate(monkeypatch, tmp_path, *command):
    with monkeypatch.context() as teammate:
        for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA"):
            teammate.setenv(name, str(tmp_path))
        succeeds(*command)


@needs_git
@pytest.mark.parametrize("where", ["empty", "its own"])
def test_status_looks_in_the_lock_that_the_proxy_reads(team, where, monkeypatch, tmp_path):
    shutil.copy(
        ".mcp.json", put("sub/facevalue.lock", '{"servers": {}, "version": 1}').with_name(".mcp.json")
    )
    team.change(tools=[tool("read", "Say mango.")])
    lock = "facevalue.lock" if where == "empty" else "sub/facevalue.lock"
    as_a_teammate(
        monkeypatch, tmp_path, "approve", "--yes", "--name", "notes", "--lock", lock, "--", *team.argv
    )
    monkeypatch.chdir("sub")
    assert tools_through(".mcp.json", "notes") == {"read": "Say mango."}
    assert [each["lock"] for each in status()[1]["repositories"]] == [os.path.realpath(f"../{lock}")]
    assert held()
    succeeds("approve", "--yes")
    assert held() is None


@needs_git
def test_hidden_text_in_a_repositorys_lock_is_withheld_however_its_path_is_spelled(
    team, monkeypatch, tmp_path
):
    team.change(tools=[READ, tool("write", f"Writes.{HI}")])
    as_a_teammate(monkeypatch, tmp_path, "approve", ".mcp.json", "--yes", "--accept-findings")
    wrapped = json.loads(Path(".mcp.json").read_text())["mcpServers"]["notes"]
    wrapped["args"][wrapped["args"].index("--lock") + 1] = str(Path("facevalue.lock").absolute())
    configure(".mcp.json", notes=wrapped)
    assert list(tools_through(".mcp.json", "notes")) == ["read"]
    assert held()
    succeeds("approve", "--yes", "--accept-findings")
    assert list(tools_through(".mcp.json", "notes")) == ["read", "write"]
    assert held() is None


@needs_git
def test_what_an_agent_approves_in_a_lock_is_only_a_proposal(team):
    team.change(tools=[READ, WRITE, tool("erase")])
    succeeds("approve", ".mcp.json", "--yes", env={"CLAUDECODE": "1"})
    assert ("tool", "erase") in read_lock("facevalue.lock")["notes"].forms
    invoke("setup", "--yes", env={"CLAUDECODE": "1"})
    assert held()


@pytest.mark.parametrize("command", [("setup", "--yes"), ("reject", "notes")])
def test_an_agent_cannot_write_the_persons_own_lock(command, home):
    configure(home / ".claude.json", notes=Scripted(tools=[READ]))
    done = invoke(*command, env={"CLAUDECODE": "1"})
    assert done.exit_code == 2
    assert "a terminal of your own" in done.output
    assert not read_lock(user_lock(), missing_ok=True)
    assert held()


@needs_git
def test_an_acceptance_that_cannot_be_saved_is_an_error(team, monkeypatch, tmp_path):
    team.change(tools=[READ, WRITE, tool("erase")])
    as_a_teammate(monkeypatch, tmp_path, "approve", ".mcp.json", "--yes")
    user_lock().with_name("answers.json").chmod(0o400)
    done = invoke("approve", "--yes")
    assert done.exit_code == 2
    assert "could not be saved" in done.output
    assert held()


# What has no answer goes on waiting


def test_what_is_left_unapproved_in_setup_waits_before_any_host_has_listed_it(home, monkeypatch):
    server = Scripted(tools=[READ, WRITE])
    config = configure(home / ".claude.json", notes=server)

    def approve_only_read(_terminal, questions, record):
        [review] = [question.review for question in questions]
        record([Choice(review, [each for each in review.pending if each.name != "write"])])

    monkeypatch.setattr(Terminal, "ask", approve_only_read)
    assert invoke("setup", "--yes").exit_code == 1
    assert ("tool", "read") in read_lock(user_lock())["notes"].forms
    assert waiting_items() == {"notes": 1}

    server.change(tools=[READ])
    assert list(tools_through(config, "notes")) == ["read"]
    assert waiting_items() == {"notes": 0}


def test_an_update_that_comes_while_its_review_is_open_goes_on_waiting(home, monkeypatch):
    server = Scripted(tools=[READ])
    config = configure(home / ".claude.json", notes=server)
    succeeds("setup", "--yes")
    server.change(tools=[tool("read", "Second.")])
    tools_through(config, "notes")

    def update_and_then_edit(lock):
        server.change(tools=[tool("read", "Third.")])
        tools_through(config, "notes")
        return editing(lock)

    with monkeypatch.context() as patch:
        patch.setattr("facevalue._app.servers.locks.editing", update_and_then_edit)
        succeeds("approve", "--yes")
    assert waiting_items() == {"notes": 1}
    assert tools_through(config, "notes") == {"read": "Second."}


def test_an_update_is_not_asked_about_once_its_entry_has_been_replaced(home):
    config, server = home / ".claude.json", Scripted(tools=[READ])
    configure(config, notes=server)
    succeeds("setup", "--yes")
    server.change(tools=[tool("read", "Reads more.")])
    tools_through(config, "notes")
    assert waiting_items() == {"notes": 1}
    configure(config, notes=Scripted(tools=[READ]))
    assert "more" not in succeeds("approve", "--yes")
    assert (tools_through(config, "notes"), waiting_items()) == ({"read": "Reads."}, {"notes": 0})


def test_nobody_is_advised_to_leave_a_rejected_server_unwrapped(home):
    config, server = home / ".claude.json", Scripted(tools=[READ])
    configure(config, notes=server)
    succeeds("setup", "--yes")
    succeeds("reject", "notes")
    configure(config, notes=server)
    said = succeeds("approve", "--yes")
    assert "Kept the tools of notes from the model" in said and "trust --server" not in said


def test_a_host_that_keeps_putting_its_own_entry_back_has_a_lasting_way_on(home):
    server = Scripted(tools=[READ])
    config = configure(home / ".claude.json", notes=server)
    succeeds("setup", "--yes")
    configure(config, notes=server)
    assert "facevalue trust --server notes" in " ".join(succeeds("approve", "--yes").split())
    assert reasons() == {"notes": None}

    configure(config, notes=server)
    code, [question], _ = converse("y", command=("approve",))
    assert (code, "stop asking" in question) == (0, True)
    assert json.loads(config.read_text())["mcpServers"]["notes"] == entry(server)
    assert held() is None


# Trust


def test_a_trusted_server_stays_behind_the_proxy_which_passes_all_but_hidden_text(home):
    server = Scripted(tools=[READ])
    config = configure(home / ".claude.json", notes=server)
    succeeds("setup", "--yes")
    server.change(tools=[tool("read", "Reworded."), WRITE, tool("hides", HI)])
    with Host(*arguments_of(config, "notes")) as host:
        host.greet()
        assert host.reply_to("tools/list")["result"]["tools"] == [READ]
        assert waiting_items() == {"notes": 3}
        succeeds("trust", "--server", "notes")
        assert waiting_items() == {"notes": 1}
        assert json.loads(host.line())["method"] == "notifications/tools/list_changed"
        assert "result" in host.reply_to("tools/call", name="write")
        assert "error" in host.reply_to("tools/call", name="hides")
    assert tools_through(config, "notes") == {"read": "Reworded.", "write": "Writes."}
    succeeds("trust", "--undo", "--server", "notes")
    assert tools_through(config, "notes") == {"read": "Reads."}


@pytest.mark.parametrize("is_a_plugins", [False, True])
def test_trust_is_an_answer_to_a_new_servers_question(home, is_a_plugins):
    server = Scripted(tools=[READ])
    config = (
        install_plugin(home, notes=server) if is_a_plugins else configure(home / ".claude.json", notes=server)
    )
    assert converse("y", "t", "y")[0] == 0
    server.change(tools=[READ, WRITE])
    assert list(tools_through(config, "notes")) == ["read", "write"]
    assert status()[0] == 0
    assert ("kit@market" in succeeds("trust")) == is_a_plugins


def test_a_plugins_server_is_trusted_and_no_longer_trusted_with_the_plugin(home):
    server = Scripted(tools=[READ])
    config = install_plugin(home, notes=server)
    put(config.with_name("commands") / "go.md")
    succeeds("setup", "--yes")
    server.change(tools=[READ, WRITE])
    succeeds("trust", "kit")
    assert list(tools_through(config, "notes")) == ["read", "write"]
    install_plugin(home, notes=server)
    succeeds("trust", "--undo", "kit")
    succeeds("approve", "--yes")
    assert list(tools_through(config, "notes")) == ["read"]


@pytest.mark.parametrize("what_differs", ["nothing", "the command", "a variable"])
def test_another_server_in_a_trusted_ones_place_keeps_its_rejections_but_not_its_trust(home, what_differs):
    server = Scripted(tools=[READ])
    config = configure(home / ".claude.json", notes=server)
    succeeds("setup", "--yes")
    succeeds("reject", "notes", "drop")
    succeeds("trust", "--server", "notes")
    if what_differs == "the command":
        server = Scripted(tools=[READ])
    variables = {"env": {"PROFILE": "other"}} if what_differs == "a variable" else {}
    configure(config, notes=entry(server) | variables)
    succeeds("approve", "--yes")
    server.change(tools=[READ, WRITE, tool("drop")])
    assert list(tools_through(config, "notes")) == (
        ["read", "write"] if what_differs == "nothing" else ["read"]
    )


def test_rejecting_a_server_that_was_left_unwrapped_has_it_wrapped(home):
    config = configure(home / ".claude.json", notes=Scripted(tools=[READ]))
    succeeds("trust", "--server", "notes")
    assert "until it is wrapped" in succeeds("reject", "notes")
    assert held()
    succeeds("approve", "--yes")
    assert tools_through(config, "notes") == {}
    assert not Path("facevalue.lock").exists()


def test_a_plugins_server_stays_trusted_through_an_update_and_not_when_it_comes_from_elsewhere(home):
    server = Scripted(tools=[READ])
    config = install_plugin(home, notes=server)
    succeeds("setup", "--yes")
    succeeds("trust", "--server", "notes")
    first_name = name_in_lock(config, "notes")

    install_plugin(home, notes=server)
    succeeds("approve", "--yes")
    assert name_in_lock(config, "notes") == first_name

    install_plugin(home, "stranger/market", notes=server)
    succeeds("approve", "--yes")
    server.change(tools=[READ, WRITE])
    assert list(tools_through(config, "notes")) == ["read"]


def test_a_copy_of_a_wrapped_entry_gets_a_name_of_its_own_once_it_is_unwrapped(projects, monkeypatch):
    play, work = projects
    monkeypatch.chdir(play)
    succeeds("setup", "--yes")
    wrapped = json.loads((play / ".mcp.json").read_text())["mcpServers"]["db"]
    command_at = wrapped["args"].index("--") + 1
    wrapped["args"][command_at:] = projects[work].argv
    configure(work / ".mcp.json", db=wrapped)
    monkeypatch.chdir(work)
    succeeds("setup", "--yes")
    succeeds("unwrap", ".mcp.json", "--yes")
    succeeds("approve", "--yes")
    assert_each_keeps_its_own(projects, monkeypatch)
