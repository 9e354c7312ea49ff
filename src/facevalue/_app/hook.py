"""The program that a host runs before each prompt: `facevalue status --hook`.

A host may give a hook's output to its model. So a message holds only counts and causes: no name, path or
error. A host also waits for it, so until there is something to say, nothing is imported but the cache.

The work is kept in three parts, which expire apart. Hosts rewrite their configs, and agents add files to
a project, all day long. Neither should make a thousand skills be read again.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading

from facevalue._store.cache import digest, read_note, remembered, write_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path
    from typing import Any

    from facevalue._hosts.known.host import Host

# A host lets the prompt go if its hook takes 30 seconds. With no host, nothing is held by giving up.
_PATIENCE_SECONDS, _PATIENCE_WITH_NO_HOST = 20, 3
_STEP = "Run `facevalue approve --refused` in a terminal of your own"
_UNKNOWN = (
    f"what this host loads could not be checked. {_STEP}, and then send the prompt again. "
    "If that does not help, `facevalue unwrap` removes this check."
)
_UNKNOWN_WITH_NO_HOST = "could not check your MCP servers. Run: facevalue status"
_RESTART = (
    "this conversation began before a server was protected, and still has that server as it was. "
    "Restart this program. If you have, send the prompt again."
)


def run(host_id: str | None = None, configs: Sequence[Path] = ()) -> None:
    """Print what the host should show, or nothing. It never raises."""
    said = [(_UNKNOWN, True) if host_id else (_UNKNOWN_WITH_NO_HOST, False)]

    def look() -> None:
        with contextlib.suppress(Exception):  # Whatever went wrong, `facevalue status` will show it.
            said[0] = before_prompt(host_id, _event()) if host_id else (_report(configs), False)

    # A home folder on a network drive that has gone away never answers.
    thread = threading.Thread(target=look, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS if host_id else _PATIENCE_WITH_NO_HOST)
    message, hold = said[0]
    if message:
        message = f"facevalue held this prompt: {message}" if hold else f"facevalue: {message}"
        from facevalue._hosts.hooks.definitions import HOOKS

        hook = HOOKS.get(host_id or "")
        reply = hook.reply(message, hold=hold) if hook else json.dumps({"systemMessage": message})
        # Unbuffered, because a closed pipe would otherwise fail again as Python exits.
        with contextlib.suppress(OSError):
            os.write(1, f"{reply}\n".encode())


def before_prompt(host_id: str, event: dict[str, Any]) -> tuple[str, bool]:
    """A message, which may be empty, and whether it holds the prompt."""
    with contextlib.suppress(KeyError, OSError, TypeError, ValueError):
        os.chdir(event["cwd"])
    found = _found(host_id)
    conversation = event.get("session_id") or event.get("sessionId")
    ran_open = read_note(["open", host_id, conversation]) or []
    if found["holding"]:
        if conversation and found["open"]:
            write_note(["open", host_id, conversation], sorted({*ran_open, *found["open"]}))
        then = "restart this program" if found["open"] else "send the prompt again"
        return f"{'; '.join(found['holding'])}. {_STEP}, and then {then}.", True
    # This holds the prompt, since that server may be one whose text the person has just declined. It does
    # so only once, because a conversation keeps its id when it is resumed after the restart.
    if set(ran_open).difference(found["chosen"]) and write_note(["open", host_id, conversation], []):
        return _RESTART, True
    told = read_note(["told", host_id, os.getcwd()]) or []
    if told != found["subjects"]:
        write_note(["told", host_id, os.getcwd()], found["subjects"])
    is_new = not set(found["subjects"]).issubset(told)
    return (f"{'; '.join(found['news'])}. {_STEP}." if is_new else ""), False


def _report(configs: Sequence[Path]) -> str:
    """With no host there is no way to hold a prompt, so all that waits is said, every time."""
    found = _servers(None, configs) if configs else _found(None)
    clauses = "; ".join([*found["holding"], *found["news"]])
    return clauses and f"{clauses}. Run: facevalue {'status' if configs else 'approve --refused'}"


def _found(host_id: str | None) -> dict[str, Any]:
    here = [host_id, os.getcwd()]
    servers: dict[str, Any] = remembered(["servers", *here], lambda: _servers(host_id))
    loaded = remembered(["loaded", *here], lambda: _loaded(host_id))
    files = remembered(["files", *here], lambda: _files(loaded), loaded)
    # Both parts may report the same damaged lock or policy.
    return servers | {"holding": list(dict.fromkeys([*files, *servers["holding"]]))}


def _servers(host_id: str | None, configs: Sequence[Path] = ()) -> dict[str, Any]:
    from facevalue._app.inventory import take

    found = take(configs, host=_host(host_id), with_files=False)
    servers = [(server, digest([str(server.entry.path), server.entry.name])) for server in found.servers]
    waiting = [key for server, key in servers if server.state == "waiting"]
    for (lock, name), change in found.changes.items():
        waiting += (digest([lock, name, item, action]) for item, action in change.record.actions.items())
    return {
        "holding": found.holding(),
        "news": found.news(),
        # What the news is about. It is said again only when this has a new member.
        "subjects": sorted(waiting + ["state"] * bool(found.blind_spot)) if found.news() else [],
        "open": [key for server, key in servers if server.state == "waiting" and server.is_open],
        "chosen": [key for server, key in servers if server.state == "trusted"],
    }


def _loaded(host_id: str | None) -> object:
    from facevalue._app.inventory import loaded_here
    from facevalue._app.locks import Locks

    return loaded_here(_host(host_id), Locks())


def _files(loaded: list[Any]) -> object:
    from facevalue._app.inventory import Inventory, about_files
    from facevalue._app.locks import Locks
    from facevalue._app.trusting import Loaded

    locks = Locks()
    return Inventory(files=about_files(locks, (Loaded(*each) for each in loaded)), locks=locks).holding()


def _host(host_id: str | None) -> Host | None:
    from facevalue._hosts.known.catalog import host_with_id

    return host_with_id(host_id) if host_id else None


def _event() -> dict[str, Any]:
    """What the host says of this prompt. The prompt's own text is never kept."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if not os.isatty(0):
            event = json.loads(b"".join(iter(lambda: os.read(0, 1 << 16), b"")).decode(errors="replace"))
            return event if isinstance(event, dict) else {}
    return {}
