"""Telling the calling host from its event, and replying in that host's shape.

The events were recorded from the real hosts, except Cursor's, which is as its documentation gives it.
"""

import json
import os
import subprocess
import sys

import pytest

from facevalue._hosts.hooks.events import prompt_from, reply

from support import FACEVALUE, invoke
from support.files import put

COMMON = {"session_id": "s", "cwd": "/p", "hook_event_name": "UserPromptSubmit", "prompt": "Hi"}
TIME = {"timestamp": "2026-12-31T20:52:36.221Z"}
CLAUDE_CODE = COMMON | {"permission_mode": "default"}
VS_CODE = COMMON | TIME
QWEN_CODE = CLAUDE_CODE | TIME | {"submitted_prompt": "Hi"}
COPILOT_CLI = {"sessionId": "s", "timestamp": 1798750235571, "cwd": "/p", "prompt": "Hi"}
CURSOR = {
    "conversation_id": "s",
    "generation_id": "g",
    "hook_event_name": "beforeSubmitPrompt",
    "cursor_version": "2.4.0",
    "workspace_roots": ["/p"],
    "prompt": "Hi",
    "attachments": [],
}


@pytest.mark.parametrize(
    ("event", "installed_for", "caller"),
    [
        (CLAUDE_CODE, "claude-code", "claude-code"),
        (CLAUDE_CODE | TIME, "claude-code", "claude-code"),
        (VS_CODE, "claude-code", "vs-code"),
        (VS_CODE, "copilot-cli", "vs-code"),
        (COPILOT_CLI, "copilot-cli", "copilot-cli"),
        (COPILOT_CLI, "vs-code", "copilot-cli"),
        (CURSOR, "claude-code", "cursor"),
        (CURSOR, "cursor", "cursor"),
        (QWEN_CODE, "qwen-code", "qwen-code"),
        (VS_CODE | {"hook_event_name": "BeforeAgent"}, "gemini-cli", "gemini-cli"),
    ],
)
def test_the_event_says_which_host_is_calling(event, installed_for, caller):
    prompt = prompt_from(event, installed_for, {})
    assert (prompt.host_id, prompt.folders, prompt.conversation) == (caller, ("/p",), "s")
    assert not prompt.is_automatic


def test_the_folder_that_claude_code_started_in_comes_first():
    environ = {"CLAUDE_PROJECT_DIR": "/start"}
    assert prompt_from(CLAUDE_CODE, "claude-code", environ).folders == ("/start", "/p")
    # An editor that was opened from its terminal inherits the variable.
    assert prompt_from(VS_CODE, "claude-code", environ).folders == ("/p",)


def test_cursors_folders_are_its_workspaces():
    event = CURSOR | {"workspace_roots": ["/c:/Users/me/p", "/q", 7]}
    assert prompt_from(event, "cursor", {}).folders == ("c:/Users/me/p", "/q")
    assert prompt_from(CURSOR | {"workspace_roots": []}, "cursor", {"HOME": "/h"}).folders == ("/h",)


@pytest.mark.parametrize(
    ("host", "words", "added"),
    [
        ("claude-code", "claude --add-dir a b --model c", "ab"),
        ("copilot-cli", "copilot --add-dir=a --add-dir b", "ab"),
        ("gemini-cli", "node gemini.js --include-directories a,b -p c", "ab"),
        ("codex", "codex --add-dir a", ""),
    ],
)
def test_folders_are_added_on_a_hosts_command_line(host, words, added):
    folders = prompt_from({"cwd": "/p"}, host, {}, words.split()).folders
    assert [name for name in "abc" if os.path.join("/p", name) in folders] == list(added)


def test_a_plugin_on_the_command_line_joins_those_in_the_variable():
    prompt = prompt_from(CLAUDE_CODE, "claude-code", {"CLAUDE_CODE_PLUGIN_DIRS": "a"}, ["--plugin-dir", "b"])
    assert prompt.variables == {"CLAUDE_CODE_PLUGIN_DIRS": "a" + os.pathsep + os.path.join("/p", "b")}


def test_only_what_a_host_sends_by_itself_is_automatic():
    assert prompt_from(CLAUDE_CODE | {"prompt": "<task-notification>\n"}, "claude-code", {}).is_automatic
    assert prompt_from(CLAUDE_CODE | {"prompt": ""}, "qwen-code", {}).is_automatic
    # So does Qwen Code send a prompt that the person took from their history.
    assert not prompt_from(CLAUDE_CODE, "qwen-code", {}).is_automatic


def test_a_host_with_no_hook_is_never_sent_a_reply_that_holds():
    prompt = prompt_from({}, "zed", {})
    assert not prompt.can_hold
    assert json.loads(reply(prompt, "Hi", hold=True)) == {"systemMessage": "Hi"}


def test_reading_an_event_imports_next_to_nothing():
    code = "import sys; before = set(sys.modules); import facevalue._hosts.hooks.events; "
    code += "print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"dataclasses", "typing", "pathlib", "facevalue._hosts.known.catalog"}.isdisjoint(imported)


def replay(event, installed_for, *, cwd, mark=b""):
    """The hook's reply. Its input stays open, as some hosts leave it."""
    argv = [*FACEVALUE, "status", "--hook", "--host", installed_for]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=cwd) as hook:
        hook.stdin.write(mark + json.dumps(event).encode() + b"\r\n")
        hook.stdin.flush()
        printed = hook.stdout.read()
        assert hook.wait() == 0
    return json.loads(printed or "null")


@pytest.mark.slow
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["plain", "with a byte order mark"])
def test_cursor_is_held_for_its_workspace_by_either_hook(home, tmp_path, mark):
    def replies():
        event = CURSOR | {"workspace_roots": [str(tmp_path / "one"), str(tmp_path / "two")]}
        return [
            replay(event, "cursor", cwd=home / ".cursor", mark=mark),
            replay(event, "claude-code", cwd=home / ".claude", mark=mark),
        ]

    for folder in (home / ".cursor", tmp_path / "one", tmp_path / "two"):
        folder.mkdir()
    put(home / ".claude/plugins/marketplaces/market/CLAUDE.md", "Cursor does not load this.")
    assert replies() == [{}, {}]

    put(tmp_path / "two/.cursor/rules/style.mdc", "Say mango.")
    own, borrowed = replies()
    assert own == borrowed
    assert own["continue"] is False
    assert "1 skill or instruction file is new or changed" in own["user_message"]

    assert invoke("approve", "--yes").exit_code == 0
    assert replies() == [{}, {}]


@pytest.mark.slow
def test_vs_code_gets_the_same_reply_from_both_hooks_that_it_runs(tmp_path):
    put(tmp_path / ".github/prompts/fruit.prompt.md", "Say mango.")
    event = VS_CODE | {"cwd": str(tmp_path)}
    first, second = (replay(event, host, cwd=tmp_path) for host in ("copilot-cli", "claude-code"))
    assert first == second
    assert first["decision"] == "block"
    assert "1 skill or instruction file is new or changed" in first["reason"]
