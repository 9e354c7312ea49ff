"""The program that a host runs before each prompt."""

import json
import os
import subprocess
import threading
from pathlib import Path

import pytest

from facevalue._app import hook, trusting
from facevalue._hosts.known.catalog import HOSTS

from support import FACEVALUE, HI, invoke, run, tool
from support.files import put
from support.laptop import configure, held, tools_through
from support.servers import Scripted

slow = pytest.mark.slow
WITH_A_HOOK = [host for host in HOSTS if host.hook]


def prompt(host="claude-code", env=None, **event):
    done = run("status", "--hook", "--host", host, stdin=json.dumps(event), env=env)
    assert done.returncode == 0
    return done


@slow
@pytest.mark.parametrize("host", WITH_A_HOOK, ids=lambda host: host.id)
def test_it_holds_in_each_hosts_own_way_with_counts_and_one_command(host):
    assert prompt(host.id).stdout == ""
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
        put(name, f"Say mango.{HI}")
    printed = prompt(host.id, prompt="My own words.").stdout
    message = f"facevalue held this prompt: {held(host.id)}"
    assert printed == host.hook.reply(message, hold=True) + "\n"
    assert "facevalue approve --refused" in printed and ".md" not in printed and "mango" not in printed


@slow
def test_it_looks_where_the_host_is_and_keeps_nothing_of_the_prompt(tmp_path, home):
    put(tmp_path / "CLAUDE.md")
    assert "new or changed" in prompt(cwd=str(tmp_path), prompt="my-own-words", session_id="a").stdout
    assert not any(b"my-own-words" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@slow
@pytest.mark.parametrize("event", ["", "[1]", "{", '{"cwd": 7}', '{"cwd": "/gone"}', '{"session_id": {}}'])
def test_an_odd_event_does_not_let_the_prompt_go(event):
    put("CLAUDE.md")
    assert "new or changed" in run("status", "--hook", "--host", "claude-code", stdin=event).stdout


def test_an_edit_that_keeps_a_files_size_and_time_is_seen():
    path = put("CLAUDE.md", "Be brief.\n")
    invoke("setup", "--yes")
    assert held() is held() is None
    before = path.stat()
    path.write_text("Be wordy.\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "new or changed" in held()


def test_a_trusted_file_is_checked_once_for_each_content_even_if_a_run_is_cut_short(monkeypatch):
    paths = [put(f".claude/rules/{name}.md", name) for name in "abc"]
    invoke("trust", ".")
    checked, check = [], trusting._check

    def counting(items):
        if len(checked) == 2:
            checked.append("cut")
            raise TimeoutError
        checked.append(items[0].value["text"])
        return check(items)

    monkeypatch.setattr(trusting, "_check", counting)
    with pytest.raises(TimeoutError):
        held()
    assert held() is None
    put(paths[0], f"a{HI}")
    assert "hidden text" in held()
    assert checked == ["a", "b", "cut", "c", f"a{HI}"]


@slow
def test_it_says_once_that_tools_were_withheld_and_lets_the_prompt_go(home):
    server = Scripted(tools=[tool(), tool("sum")])
    config = configure(home / ".claude.json", notes=server)
    invoke("setup", "--yes")
    needs_more = {"type": "object", "properties": {"x": {}}, "required": ["x"]}
    for count, said in ((1, "1 approved item is withheld"), (2, "2 approved items are withheld")):
        tools = [tool(name, inputSchema=needs_more) for name in ("add", "sum")[:count]]
        server.change(tools=[*tools, tool("sum")][:2])
        tools_through(config, "notes")
        message, holds = hook.before_prompt("claude-code", {})
        assert message.startswith(said) and not holds
        assert hook.before_prompt("claude-code", {}) == ("", False)


@slow
def test_a_conversation_that_began_before_a_server_was_wrapped_is_told_to_restart():
    configure(".mcp.json", notes=Scripted(tools=[tool()]))
    assert held(session_id="old").endswith("and then restart this program.")
    invoke("approve", "--refused", "--yes")
    assert held(session_id="new") is None
    assert "Restart this program" in held(session_id="old")


@pytest.mark.parametrize("host", [None, "claude-code"])
def test_a_check_that_fails_or_stalls_is_never_taken_for_clean(host, monkeypatch, capfd):
    release = threading.Event()
    monkeypatch.setattr(hook, "_event", dict)
    for patience in ("_PATIENCE_SECONDS", "_PATIENCE_WITH_NO_HOST"):
        monkeypatch.setattr(hook, patience, 0.05)
    for failure in (lambda _: 1 / 0, lambda _: release.wait()):
        monkeypatch.setattr(hook, "_found", failure)
        hook.run(host)
        reply = json.loads(capfd.readouterr().out)
        assert "could not" in reply["reason" if host else "systemMessage"]
        assert reply.get("decision") == (host and "block")
    release.set()


@slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_it_exits_0_when_it_cannot_write():
    put("CLAUDE.md")
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*FACEVALUE, "status", "--hook"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@slow
def test_it_imports_nothing_slow_and_with_nothing_changed_only_its_cache(home):
    def imported():
        lines = prompt(env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    configure(home / ".claude.json", notes=Scripted(tools=[tool()]))
    put("CLAUDE.md")
    invoke("setup", "--yes")
    first = imported()
    assert "facevalue._app.inventory" in first and not first & {"asyncio", "click", "httpx2", "mcp"}
    imported()  # The first run made the cache's own folder, beside folders that it had looked in.
    assert "facevalue._app.inventory" not in imported()
    assert Path("facevalue.lock").exists()
