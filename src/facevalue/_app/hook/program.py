"""The program that a host runs before each prompt: `facevalue status --hook`.

A host may give a hook's output to its model. So a message holds only counts and causes: no name, path or
error. A host also waits for it, so until something has changed, little is imported but the cache.

What it finds of servers and of files is kept in two parts, which expire apart. Hosts rewrite their configs
all day long, and that should not make a thousand skills be looked at again.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading

from facevalue._hosts.hooks.events import Prompt, read_prompt, reply
from facevalue._store.cache import read_note, remembered, write_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from types import ModuleType
    from typing import Any

# A host lets the prompt go if its hook takes 30 seconds. With no host, nothing is held by giving up.
_PATIENCE_SECONDS = 20
_PATIENCE_WITH_NO_HOST = 3

# What is said of one thing, and of several, for each cause in `causes`. The worst comes first.
# A cause that can occur only once has no words for several.
_WORDS = {
    "hidden text": ("1 instruction file hides text", "{} instruction files hide text"),
    "unchecked file": ("1 instruction file cannot be checked", "{} instruction files cannot be checked"),
    "comment": (
        "1 trusted file has a new HTML comment",
        "{} trusted files have a new HTML comment",
    ),
    "new file": (
        "1 skill or instruction file is new or changed",
        "{} skills or instruction files are new or changed",
    ),
    "open server": ("1 MCP server is not protected", "{} MCP servers are not protected"),
    "lock": ("1 lock has approvals that are not yours", "{} locks have approvals that are not yours"),
    "unread file": ("1 file cannot be read", "{} files cannot be read"),
    "policy": ("your organisation's policy cannot be read", ""),
    "withheld": (
        "1 approved item is withheld after a server's update",
        "{} approved items are withheld after a server's update",
    ),
    "change": ("1 change waits for your review", "{} changes wait for your review"),
    "blocked server": ("1 MCP server waits for your approval", "{} MCP servers wait for your approval"),
    "blind spot": ("a proxy cannot record what waits", ""),
}
_STEP = "Run `facevalue approve` in a terminal of your own"
_UNKNOWN = (
    f"what this host loads could not be checked. {_STEP}, in this project's folder, and then send the prompt "
    "again. If that does not help, `facevalue unwrap` removes this check."
)
_UNKNOWN_WITH_NO_HOST = "could not check your MCP servers. Run: facevalue status"
_RESTART = "Restart your agent, unless you just did, and then send the prompt again."
_RESTART_FOR_A_SERVER = (
    f"this conversation began before a server was protected, and still has that server as it was. {_RESTART}"
)
_RESTART_FOR_A_FILE = (
    "a file that you did not approve has gone or changed, but this conversation may still have its old text. "
    f"{_RESTART}"
)


class Causes:
    """All that was found for one prompt. `causes` describes the parts."""

    def __init__(self) -> None:
        self.holding: dict[str, set[str]] = {}
        self.news: dict[str, set[str]] = {}
        self.left_unwrapped: set[str] = set()
        self.waiting_files: dict[str, Any] = {}
        self.folders_held: list[str] = []

    def add(self, part: Mapping[str, Any]) -> None:
        """Add a part that was found in the working folder."""
        for ours, theirs in ((self.holding, part["holding"]), (self.news, part.get("news", {}))):
            for cause, keys in theirs.items():
                if keys:
                    ours.setdefault(cause, set()).update(keys)
        self.left_unwrapped.update(part.get("left_unwrapped", ()))
        self.waiting_files.update(part.get("waiting", {}))
        if any(part["holding"].values()) and os.getcwd() not in self.folders_held:
            self.folders_held.append(os.getcwd())


def run(installed_for: str | None = None, configs: Sequence[Path] = ()) -> None:
    """Print what the host should show, or nothing. It never raises."""
    if installed_for is None:
        output = _run_with_no_host(configs)
    else:
        output = _run_for_a_host(installed_for)
    if output:
        # Unbuffered, because a closed pipe would otherwise fail again as Python exits.
        with contextlib.suppress(OSError):
            os.write(1, f"{output}\n".encode())


def _run_for_a_host(installed_for: str) -> str:
    # Each step replaces the reply, so that the last one stands if the next fails or never ends.
    replies = [_reply(Prompt(host_id=installed_for, folders=()), _UNKNOWN, hold=True)]

    def look() -> None:
        prompt = read_prompt(installed_for)
        replies.append(_reply(prompt, _UNKNOWN, hold=True))
        message, hold = before_prompt(prompt)
        replies.append(_reply(prompt, message, hold=hold))

    _within(_PATIENCE_SECONDS, look)
    return replies[-1]


def _run_with_no_host(configs: Sequence[Path]) -> str:
    """There is no way to hold a prompt, so all that waits is said, every time."""
    messages = [_UNKNOWN_WITH_NO_HOST]

    def look() -> None:
        found = Causes()
        if configs:
            found.add(_import_causes().about_servers(None, configs))
        else:
            _look_here(None, found)
        causes = _in_words(found.holding | found.news)
        command = "status" if configs else "approve"
        if causes:
            messages.append(f"{causes}. Run: facevalue {command}")
        else:
            messages.append("")

    _within(_PATIENCE_WITH_NO_HOST, look)
    if not messages[-1]:
        return ""
    return json.dumps({"systemMessage": f"facevalue: {messages[-1]}"})


def _within(seconds: float, work: Any) -> None:
    """Do the work, and give up on it after this long. A home on a network drive may never answer."""

    def quietly() -> None:
        with contextlib.suppress(Exception):  # Whatever went wrong, `facevalue status` will show it.
            work()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    thread.join(seconds)


def _reply(prompt: Prompt, message: str, *, hold: bool) -> str:
    if not message:
        return reply(prompt, "", hold=False)
    if hold and prompt.can_hold:
        return reply(prompt, f"facevalue held this prompt: {message}", hold=True)
    return reply(prompt, f"facevalue: {message}", hold=False)


def before_prompt(prompt: Prompt) -> tuple[str, bool]:
    """A message, which may be empty, and whether it holds the prompt."""
    os.environ.update(prompt.variables)
    found = Causes()
    for folder in prompt.folders:
        os.chdir(folder)
        _look_here(prompt.host_id, found)

    # To hold a message that the host sent by itself throws it away, so only hidden text is worth that.
    if prompt.is_automatic and "hidden text" not in found.holding:
        return "", False
    if found.holding:
        return _hold(prompt, found), prompt.can_hold
    reason_to_restart = _reason_to_restart(prompt, found)
    if reason_to_restart:
        return reason_to_restart, prompt.can_hold
    return _news(prompt, found), False


def _look_here(host_id: str | None, found: Causes) -> None:
    here = [host_id, os.getcwd()]
    found.add(remembered(["files", *here], lambda: _import_causes().about_files(host_id)))
    found.add(remembered(["servers", *here], lambda: _import_causes().about_servers(host_id)))


def _import_causes() -> ModuleType:
    """That module imports most of facevalue, so it is loaded only when the cache has no answer."""
    from facevalue._app.hook import causes

    return causes


def _hold(prompt: Prompt, found: Causes) -> str:
    """Write down what is held, for `approve` and for this conversation's next prompt. Gives the message."""
    from facevalue._store import held

    variables = _import_causes().variables_in_force()
    were_kept = [held.keep(held.Hold(prompt.host_id, folder, variables)) for folder in found.folders_held]
    open_servers = found.holding.get("open server", set())
    if prompt.conversation:
        earlier = read_note(_conversation(prompt)) or {"servers": [], "files": {}}
        servers = sorted(open_servers.union(earlier["servers"]))
        write_note(
            _conversation(prompt), {"servers": servers, "files": earlier["files"] | found.waiting_files}
        )

    where = "" if all(were_kept) else ", in this project's folder"
    then = "restart your agent" if open_servers else "send the prompt again"
    return f"{_in_words(found.holding)}. {_STEP}{where}, and then {then}."


def _reason_to_restart(prompt: Prompt, found: Causes) -> str:
    """A host keeps what it has loaded, so it may still have the very text that the person declined.

    This holds a prompt only once, because a conversation keeps its id when it is resumed after the restart.
    """
    earlier = read_note(_conversation(prompt)) if prompt.conversation else None
    if not earlier:
        return ""
    was_cleared = write_note(_conversation(prompt), None)
    if not was_cleared:
        return ""  # A note that stays would hold every later prompt, and nothing could release them.
    if set(earlier["servers"]) - found.left_unwrapped:
        return _RESTART_FOR_A_SERVER
    for file in earlier["files"].values():
        with contextlib.suppress(OSError):
            os.chdir(file["folder"])
        if _import_causes().lacks_an_answer(prompt.host_id, file):
            return _RESTART_FOR_A_FILE
    return ""


def _conversation(prompt: Prompt) -> object:
    return ["held", prompt.host_id, prompt.conversation]


def _news(prompt: Prompt, found: Causes) -> str:
    """What a proxy already keeps from the model is said once in a folder.

    That tools are withheld is said once in each conversation, since nobody may have been watching the first.
    """
    listener = ["told", prompt.host_id, prompt.folders[0]]
    if "withheld" in found.news:
        listener.append(prompt.conversation or "")
    subjects = sorted(key for keys in found.news.values() for key in keys)
    told = read_note(listener) or []
    if told != subjects:
        write_note(listener, subjects)
    if set(subjects).issubset(told):
        return ""
    return f"{_in_words(found.news)}. {_STEP}."


def _in_words(causes: Mapping[str, set[str]]) -> str:
    clauses = []
    for cause, (one, several) in _WORDS.items():
        count = len(causes.get(cause, ()))
        if count == 1:
            clauses.append(one)
        elif count > 1:
            clauses.append(several.format(f"{count:,}"))
    return "; ".join(clauses)
