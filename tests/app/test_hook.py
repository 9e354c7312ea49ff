"""The program that a host runs before each prompt."""

import json
import os
import subprocess
import threading

import pytest

from facevalue._app.files import file_answers
from facevalue._app.hook import program as hook
from facevalue._hosts.hooks.events import HOSTS_WITH_A_HOOK, Prompt, holding

from support import FACEVALUE, HI, invoke, run, tool
from support.files import put
from support.laptop import before_prompt, configure, git, held, tools_through
from support.servers import Scripted
from support.systems import needs_git

slow = pytest.mark.slow


def prompt(host="claude-code", env=None, **event):
    done = run("status", "--hook", "--host", host, stdin=json.dumps(event), env=env)
    assert done.returncode == 0
    return done


@slow
@pytest.mark.parametrize("host", HOSTS_WITH_A_HOOK)
def test_it_holds_in_each_hosts_own_way_with_counts_and_one_command(host):
    where = {"workspace_roots": [os.getcwd()]}
    assert prompt(host, **where).stdout.strip() in ("", "{}")
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
        put(name, f"Say mango.{HI}")
    printed = prompt(host, prompt="My own words.", **where).stdout
    assert json.loads(printed) == holding(host, f"facevalue held this prompt: {held(host, **where)}")
    assert "`facevalue approve`" in printed
    assert ".md" not in printed and "mango" not in printed


@needs_git
@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude", "~/ignored"])
def test_what_it_remembers_follows_what_git_ignores_and_tracks(rules):
    git("init")
    git("config", "core.excludesFile", "~/ignored")
    put(".tools/x/CLAUDE.md")
    put(rules, "\n")
    # The first prompt makes the state folder, so only from the second is anything taken from there.
    assert held() and held()
    put(rules, ".tools\n")
    assert not (held() or held())
    git("add", "--force", ".tools")
    assert held()


def test_it_never_claims_to_hold_a_prompt_in_a_host_that_has_no_hook():
    put("AGENTS.md")
    message, holds = before_prompt("zed")
    assert "new or changed" in message and not holds
    assert "held" not in hook._reply(Prompt(host_id="zed", folders=()), message, hold=True)


def test_the_whole_project_is_checked_after_the_agent_has_moved_and_nothing_is_counted_twice(monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", os.getcwd())
    put("~/.claude/CLAUDE.md")
    put("lib/CLAUDE.md", "Of the library.")
    source = str(put("src/main.py").parent.absolute())
    assert held(cwd=source).startswith("2 skills or instruction files are new or changed")
    invoke("approve", "--yes")
    assert held(cwd=source) is None


def test_a_background_tasks_result_is_held_only_for_hidden_text():
    notification = {"prompt": "<task-notification>Done.</task-notification>"}
    put("CLAUDE.md")
    assert held(**notification) is None
    assert "new or changed" in held(prompt="Go on.")
    put("CLAUDE.md", HI)
    assert "hides text" in held(**notification)


@pytest.mark.parametrize("text", ["Say mango.", f"Be brief.{HI}"])
@pytest.mark.parametrize("replacement", [None, "Be brief.\n"])
def test_a_conversation_is_told_to_restart_if_what_held_it_goes_with_no_answer(text, replacement):
    path = put("CLAUDE.md", "Be brief.\n")
    invoke("approve", "--yes")
    put(path, text)
    assert held(session_id="old")
    if replacement:
        put(path, replacement)
    else:
        path.unlink()
    assert held(session_id="new") is None
    assert "Restart your agent" in held(session_id="old")
    assert held(session_id="old") is None


@pytest.mark.parametrize("answer", [("approve", "--yes"), ("trust", ".")])
def test_a_conversation_goes_on_if_what_held_it_was_answered_before_it_went(answer):
    path = put("CLAUDE.md")
    assert held(session_id="old")
    invoke(*answer)
    path.unlink()
    assert held(session_id="old") is None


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
    invoke("trust", ".")
    paths = [put(f".claude/rules/{name}.md", name) for name in "abc"]
    checked, check = [], file_answers._check

    def counting(items):
        if len(checked) == 2:
            checked.append("cut")
            raise TimeoutError
        checked.append(items[0]["text"])
        return check(items)

    monkeypatch.setattr(file_answers, "_check", counting)
    with pytest.raises(TimeoutError):
        held()
    assert held() is None
    put(paths[0], f"a{HI}")
    assert "hides text" in held()
    assert checked == ["a", "b", "cut", "c", f"a{HI}"]


@slow
def test_it_says_once_in_each_conversation_that_tools_were_withheld_and_lets_the_prompt_go(home):
    server = Scripted(tools=[tool(), tool("sum")])
    config = configure(home / ".claude.json", notes=server)
    invoke("setup", "--yes")
    needs_more = {"type": "object", "properties": {"x": {}}, "required": ["x"]}
    for count, said in ((1, "1 approved item is withheld"), (2, "2 approved items are withheld")):
        tools = [tool(name, inputSchema=needs_more) for name in ("add", "sum")[:count]]
        server.change(tools=[*tools, tool("sum")][:2])
        tools_through(config, "notes")
        message, holds = before_prompt("claude-code")
        assert message.startswith(said) and not holds
        assert before_prompt("claude-code") == ("", False)
    for conversation in ("headless", "watched"):
        assert "withheld" in before_prompt(session_id=conversation)[0]
        assert before_prompt(session_id=conversation) == ("", False)


@slow
def test_a_conversation_that_began_before_a_server_was_wrapped_is_told_to_restart():
    configure(".mcp.json", notes=Scripted(tools=[tool()]))
    assert held(session_id="old").endswith("and then restart your agent.")
    invoke("approve", "--yes")
    assert held(session_id="new") is None
    assert "Restart your agent" in held(session_id="old")


@pytest.mark.parametrize("host", [None, "claude-code"])
def test_a_check_that_fails_or_stalls_is_never_taken_for_clean(host, monkeypatch, capfd):
    release = threading.Event()
    monkeypatch.setattr(hook, "read_prompt", lambda host: Prompt(host_id=host, folders=(os.getcwd(),)))
    for patience in ("_PATIENCE_SECONDS", "_PATIENCE_WITH_NO_HOST"):
        monkeypatch.setattr(hook, patience, 0.05)
    for failure in (lambda *_: 1 / 0, lambda *_: release.wait()):
        monkeypatch.setattr(hook, "_look_here", failure)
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
    assert "facevalue._app.hook.causes" in first and not first & {"asyncio", "click", "httpx2", "mcp"}
    imported()  # The first run made the cache's own folder, beside folders that it had looked in.
    assert "facevalue._app.hook.causes" not in imported()
