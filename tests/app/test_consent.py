"""Consent to run what a config names: asked once, and remembered while nothing has changed."""

import asyncio
import logging
import sys
from pathlib import Path

import pytest

from facevalue._app.servers.contact import list_servers, with_consent
from facevalue._app.targets import Wanted, find_targets

from support import HI, finish, scan, terminal, tool, write_json
from support.servers import Scripted


def config(path=".mcp.json", **servers):
    entries = {
        name: server if isinstance(server, dict) else {"command": server.argv[0], "args": server.argv[1:]}
        for name, server in servers.items()
    }
    return str(write_json(Path(path), {"mcpServers": entries}))


def asked(path, agree=True, **wanted):
    """The names in each question that was put."""
    questions = []

    def ask(launches):
        questions.append([launch.name for launch in launches])
        return launches if agree else []

    with_consent(find_targets(Wanted((path,), **wanted)), ask)
    return questions


ENTRY = {"command": "python", "args": ["server.py", "notes.db"], "env": {"DB_PASSWORD": "mySECRETword"}}


def test_a_yes_is_remembered_without_its_secrets_and_a_no_is_not(home):
    path = config(a=ENTRY, b={"type": "http", "url": "http://127.0.0.1:9/?key=mySECRETword"}, alias=ENTRY)
    assert asked(path, agree=False) == asked(path) == [["a", "b"]]
    assert asked(path) == []
    kept = [file for file in home.rglob("*") if file.is_file()]
    assert len(kept) == 2 and not any(file.read_bytes() or "SECRET" in file.name for file in kept)


@pytest.mark.parametrize("change", ["argument", "variable", "--env", "folder", "script", "nothing but data"])
def test_a_changed_command_is_asked_about_again(change):
    Path("server.py").write_text("print(1)")
    path, wanted = config(a=ENTRY), {}
    assert asked(path) == [["a"]]
    if change == "argument":
        config(a={**ENTRY, "args": ["server.py", "other.db"]})
    elif change == "variable":
        config(a={**ENTRY, "env": {**ENTRY["env"], "PYTHONSTARTUP": "x"}})
    elif change == "--env":
        wanted = {"env": (("PYTHONPATH", "x"),)}
    elif change == "folder":
        Path("clone").mkdir()
        Path("clone/server.py").write_text("print(1)")
        path = config("clone/.mcp.json", a=ENTRY)
    else:
        Path("server.py" if change == "script" else "notes.db").write_text("print(2)")
    assert asked(path, **wanted) == ([] if change == "nothing but data" else [["a"]])


def test_one_question_shows_every_command_and_lets_a_person_pick():
    first, second, third = (Scripted(tools=[tool(name)]) for name in "abc")
    odd = {"command": second.argv[0], "args": [*second.argv[1:], "\x1b[2K" + HI]}
    path = config(first=first, second=odd, third=third)
    child = terminal("scan", path)
    child.expect_exact("Run these 3 servers?")
    assert str(first.path) in child.before and "<U+001B>[2K<U+E0068>" in child.before and not first.pids
    child.sendline("1-4")
    child.expect_exact("numbers from 1 to 3")
    child.sendline("1, 3")
    code, output = finish(child)
    assert (code, len(first.pids), second.pids, len(third.pids)) == (3, 1, [], 1)
    assert "you chose not to run it" in output

    child = terminal("scan", path)
    child.expect_exact("Run this server?")
    assert "first" not in child.before
    child.sendline("")
    assert (finish(child)[0], len(first.pids), second.pids) == (3, 2, [])


def test_progress_counts_the_chosen_servers_and_names_the_one_awaited():
    # The line is redrawn on a timer, so the slow server starts only once the line has been seen.
    wait = 'until [ -e go ]; do sleep 0.05; done; exec "$@"'
    slow = {"command": "sh", "args": ["-c", wait, "sh", *Scripted(tools=[tool("a")]).argv]}
    child = terminal("scan", config(quick=Scripted(tools=[tool("b")]), slow=slow, declined=Scripted()))
    child.expect_exact("Run these 3 servers?")
    child.sendline("1 2")
    child.expect_exact("1 of 2 servers done; waiting for slow")
    Path("go").touch()
    code, output = finish(child)
    assert code == 3 and "2 checked, 1 not checked" in output


def test_env_reaches_the_commands_of_a_config_and_its_variables():
    report = "import os, sys; open('seen', 'w').write(os.environ['TYPED'] + sys.argv[1])"
    path = config(a={"command": sys.executable, "args": ["-c", report, "${OTHER}"]})
    scan(path, "--yes", "--env", "TYPED", "--env", "OTHER=two", env={"TYPED": "one"})
    assert Path("seen").read_text() == "onetwo"


def test_a_program_can_list_servers_in_its_own_loop_and_keeps_its_logging():
    targets = find_targets(Wanted(command=tuple(Scripted(tools=[tool()]).argv), name="notes"))
    progress = []

    async def program():
        snapshots = await list_servers(targets, on_progress=lambda *state: progress.append(state))
        return snapshots, asyncio.get_running_loop().get_exception_handler()

    logging.disable(logging.NOTSET)
    [snapshot], handler = asyncio.run(program())
    assert snapshot.reason is None and any(result.get("tools") == [tool()] for result in snapshot.results)
    assert progress == [(["notes"], 1), ([], 1)]
    assert handler is None and logging.root.manager.disable == logging.NOTSET
