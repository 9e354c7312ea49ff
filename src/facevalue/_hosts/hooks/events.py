"""What a host tells its hook about a prompt, and what the hook prints in reply.

This runs before every prompt, so it imports as little as it can.

Hosts run each other's hooks: VS Code runs Copilot CLI's and Claude Code's, and Cursor runs Claude Code's.
So the event says which host is calling. The id in the hook's command is only the default.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import sys

# This saves importing `typing`, which is slow. Type checkers go by the name alone.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

HOSTS_WITH_A_HOOK = (
    "claude-code",
    "codex",
    "copilot-cli",
    "cursor",
    "gemini-cli",
    "opencode",
    "qwen-code",
    "vs-code",
)

# No event names the folders that were added when the host started. Only its command line does.
_FLAGS_THAT_ADD_FOLDERS = {
    "claude-code": ("--add-dir",),
    "copilot-cli": ("--add-dir",),
    "gemini-cli": ("--include-directories",),
    "qwen-code": ("--include-directories", "--add-dir"),
}
# Claude Code loads the plugins in this variable just as it does those of `--plugin-dir`.
_PLUGINS_VARIABLE = "CLAUDE_CODE_PLUGIN_DIRS"
# How Claude Code's transcript records `/add-dir`. It is JSON, and the folder's name may be in bold.
_ADDED_FOLDER = (
    rb'"content":"<local-command-stdout>Added '
    rb'(?:\\u001b\[1m)?([^"]+?)(?:\\u001b\[22m)? as a working directory'
)


class Prompt:
    """One prompt that a host is about to send. The prompt's own text is not kept."""

    def __init__(
        self,
        *,
        host_id: str,
        folders: tuple[str, ...],
        conversation: str | None = None,
        is_automatic: bool = False,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        # The host that is really calling.
        self.host_id = host_id
        # The folder that the host started in, and then those that were added or that its agent moved to.
        self.folders = folders
        self.conversation = conversation
        # Whether the host sent it by itself, in the middle of a turn.
        self.is_automatic = is_automatic
        # Variables that stand for the host's flags. Set them before looking for what the host loads.
        self.variables = dict(variables or {})
        self.can_hold = host_id in HOSTS_WITH_A_HOOK


def read_prompt(installed_for: str) -> Prompt:
    """The prompt that standard input describes. It has at least one folder, and each is a full path."""
    event = _read_event()
    prompt = prompt_from(event, installed_for, os.environ, _command_line_of_host())
    named = list(prompt.folders)
    if prompt.host_id == "claude-code":
        named += _added_in_conversation(_text(event, "transcript_path"))
    folders = [os.path.abspath(folder) for folder in named if os.path.isdir(folder)]
    prompt.folders = tuple(dict.fromkeys(folders)) or (os.getcwd(),)
    return prompt


def prompt_from(
    event: Mapping[str, object],
    installed_for: str,
    environ: Mapping[str, str],
    command_line: Sequence[str] = (),
) -> Prompt:
    """The same, with nothing read from the system. `command_line` is the host's, if that is known."""
    host_id = _caller(event, installed_for)
    folders = _folders(event, host_id, environ)
    start = folders[0]
    for name in _values_of(_FLAGS_THAT_ADD_FOLDERS.get(host_id, ()), command_line):
        # Gemini CLI and Qwen Code take several names with commas between them.
        for each in (name, *name.split(",")):
            folders.append(os.path.join(start, each))

    variables = {}
    plugins = [os.path.join(start, name) for name in _values_of(["--plugin-dir"], command_line)]
    if plugins and host_id == "claude-code":
        variables[_PLUGINS_VARIABLE] = os.pathsep.join(
            filter(None, [environ.get(_PLUGINS_VARIABLE), *plugins])
        )

    conversation = _text(event, "conversation_id") or _text(event, "session_id") or _text(event, "sessionId")
    return Prompt(
        host_id=host_id,
        folders=tuple(dict.fromkeys(folders)),
        conversation=conversation or None,
        is_automatic=_is_automatic(event, host_id),
        variables=variables,
    )


def reply(prompt: Prompt, message: str, *, hold: bool) -> str:
    """What to print so that the host shows the message and, with `hold`, sends its model nothing.

    With no message, it is what lets the prompt go in silence, which is empty for most hosts.
    """
    if hold and prompt.can_hold:
        return json.dumps(holding(prompt.host_id, message))
    if prompt.host_id == "cursor":
        # Cursor shows a message only for a prompt that is held. Do not say "continue": if two of our hooks
        # run for one prompt, that could overrule the one that holds it.
        return "{}"
    if not message:
        return ""
    if prompt.host_id == "copilot-cli":
        return json.dumps({"type": "progress", "message": message})
    return json.dumps({"systemMessage": message})


def holding(host_id: str, message: str) -> dict[str, object]:
    """The reply that holds a prompt in this host."""
    if host_id == "copilot-cli":
        return {"handled": True, "responseContent": message}
    if host_id == "cursor":
        return {"continue": False, "user_message": message}
    if host_id == "gemini-cli":
        return {"decision": "deny", "reason": message}
    return {"decision": "block", "reason": message}


def _caller(event: Mapping[str, object], installed_for: str) -> str:
    if "cursor_version" in event:
        return "cursor"
    if installed_for not in ("claude-code", "copilot-cli", "vs-code"):
        return installed_for
    if "sessionId" in event:
        return "copilot-cli"
    # VS Code's event is Claude Code's with a time added, and without the mode of permissions.
    if "hook_event_name" in event and "timestamp" in event and "permission_mode" not in event:
        return "vs-code"
    return installed_for


def _folders(event: Mapping[str, object], host_id: str, environ: Mapping[str, str]) -> list[str]:
    """The folders that the host names. There is always one."""
    if host_id == "cursor":
        # Cursor runs a hook in the folder of its settings, which is no project.
        home = environ.get("USERPROFILE") or environ.get("HOME") or os.curdir
        return _workspace_roots(event) or [home]
    current = _text(event, "cwd") or os.curdir
    # The event's folder follows the agent's `cd`. Other hosts may have inherited this variable.
    if host_id == "claude-code" and environ.get("CLAUDE_PROJECT_DIR"):
        return [environ["CLAUDE_PROJECT_DIR"], current]
    return [current]


def _workspace_roots(event: Mapping[str, object]) -> list[str]:
    roots = event.get("workspace_roots")
    if not isinstance(roots, list):
        return []
    folders = []
    for root in roots:
        if not isinstance(root, str) or not root:
            continue
        # On Windows, Cursor writes /c:/Users/...
        if root[0] == "/" and root[2:3] == ":":
            folders.append(root[1:])
        else:
            folders.append(root)
    return folders


def _is_automatic(event: Mapping[str, object], host_id: str) -> bool:
    if host_id == "claude-code":
        return _text(event, "prompt").startswith("<task-notification>")
    if host_id == "qwen-code":
        # A tool's result has no text. Some prompts that a person sends lack `submitted_prompt` too.
        return event.get("prompt") == "" and "submitted_prompt" not in event
    return False


def _text(event: Mapping[str, object], key: str) -> str:
    value = event.get(key)
    if isinstance(value, str):
        return value
    return ""


def _values_of(flags: Sequence[str], command_line: Sequence[str]) -> list[str]:
    """The words after each of these flags, as far as the next flag."""
    values = []
    is_wanted = False
    for word in command_line:
        if word.startswith("-"):
            flag, _, value = word.partition("=")
            is_wanted = flag in flags
        else:
            value = word
        if is_wanted and value:
            values.append(value)
    return values


def _read_event() -> dict[str, object]:
    """Stop at the end of the event, because some hosts leave standard input open."""
    if os.isatty(0):
        return {}
    data = bytearray()
    while True:
        try:
            chunk = os.read(0, 1 << 20)
        except OSError:
            return {}
        if not chunk:
            return {}
        data += chunk
        if not chunk.rstrip().endswith(b"}"):
            continue
        try:
            event: dict[str, object] = json.loads(data.decode("utf-8-sig", errors="replace"))
        except (ValueError, RecursionError):
            continue
        return event


def _added_in_conversation(transcript: str) -> list[str]:
    """The folders that the person has given to Claude Code's `/add-dir`, whose skills it then loads.

    It has an event for that, but the transcript needs no second hook, and no note of ours between prompts.
    """
    try:
        with open(transcript, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return [json.loads(b'"%s"' % name) for name in re.findall(_ADDED_FOLDER, text)]
    except (OSError, ValueError):
        return []


def _command_line_of_host() -> list[str]:
    """The words that started the program which runs this hook. Only Linux shows them as files."""
    if sys.platform != "linux":
        return []
    process = os.getppid()
    try:
        while True:
            with open(f"/proc/{process}/cmdline", "rb") as file:
                words = os.fsdecode(file.read()).split("\0")
            # A shell or a launcher stands between us and the host, and has our own command among its words.
            if " status --hook --host " not in " ".join(words):
                return words
            with open(f"/proc/{process}/stat", "rb") as file:
                # The line is "PID (NAME) STATE PARENT ...", and the name may hold spaces and brackets.
                after_name = file.read().rpartition(b")")[2]
            process = int(after_name.split()[1])
    except OSError:
        return []
