"""Installing `facevalue status --hook` as a command that a host runs before each prompt, and removing it.

A host either takes a file of our own, or lists such commands among its settings, in this shape:
`{"hooks": {EVENT: [{"hooks": [{"type": "command", "command": "..."}]}]}}`.
There, only our own text is added or removed, so the rest of the file keeps its layout and comments.
"""

import contextlib
import errno
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from facevalue._base.errors import Problem, Unreadable
from facevalue._hosts.editing.editor import Editor, keys_of, with_member, without_member
from facevalue._hosts.editing.plans import back_up, write_config
from facevalue._hosts.hooks.definitions import HOOKS, Hook
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.launcher import can_start, is_bare, launcher
from facevalue._hosts.syntax import JsonDocument, Route, at, list_at
from facevalue._protocol.endpoint import Local
from facevalue._store import git
from facevalue._store.files import FileChanged, decode, encoding_of, read_file

# Version 1.1 installed a hook that named no host, under this event.
_OLD_EVENT = "SessionStart"
_OUR_COMMAND = re.compile(r"(?i)(?:.*[\s/\\])?facevalue(?:\.exe)? status --hook(?: --host [\w-]+)?")


@dataclass(frozen=True)
class HookEdit:
    """A change to one file. `None` stands for a file that does not exist."""

    path: Path
    old: bytes | None
    new: bytes | None
    # For the hook's `more_files`. With these, the file itself may need no change.
    more: tuple["HookEdit", ...] = ()


def installable(machine: Machine) -> dict[Host, Path]:
    """The hosts that take a hook and that this user has run, each with the file that gets it."""
    used = (hook.host for hook in HOOKS.values() if _has_been_run(hook.host, machine))
    return {host: host.home(machine) / _hook_of(host).file for host in used}


def _has_been_run(host: Host, machine: Machine) -> bool:
    """Claude Code keeps a user's config beside its home, which it may make only later."""
    places = (place for format in host.formats for place in format.places if place.startswith("~"))
    return os.path.isdir(host.home(machine)) or any(machine.files_at(host.in_use(list(places), machine)))


def adding(host: Host, machine: Machine) -> HookEdit | None:
    """The edit that makes the host run this facevalue, or `None` if it does. Raises `Unreadable`."""
    hook, path = _hook_of(host), host.home(machine) / _hook_of(host).file
    managed = (
        _installed(host, file)[route]
        for file in machine.files_at(hook.managed_places)
        for route in _working(host, file)
    )
    administrators = next(managed, None)
    words = list(administrators or (*_launcher_for(host, path), *_arguments(host)))
    handler = hook.handler(words, machine.system == "windows")
    # An administrator's hook does the work of the user's own.
    edit = _removed(hook, path) if administrators else _added(hook, path, words, handler)
    return _with_more_files(edit, host, machine, _new_file(hook.event or "", handler))


def removing(host: Host, machine: Machine) -> HookEdit | None:
    """The edit that takes our hook out, or `None` if it is not there. Raises `Unreadable`."""
    hook = _hook_of(host)
    return _with_more_files(_removed(hook, host.home(machine) / hook.file), host, machine, None)


def _with_more_files(
    edit: HookEdit | None, host: Host, machine: Machine, listing: bytes | None
) -> HookEdit | None:
    """`listing` is a file that lists only our handler. With `None`, the files are removed."""
    hook, home, more = _hook_of(host), host.home(machine), []
    for name, text in hook.more_files.items():
        old = read_file(home / name) if os.path.exists(home / name) else None
        new = text.encode() if text and listing else listing
        more += [HookEdit(home / name, old, new)] if new != old else []
    return replace(edit or HookEdit(home / hook.file, None, None), more=tuple(more)) if more else edit


def _added(hook: Hook, path: Path, words: list[str], handler: object) -> HookEdit | None:
    old = read_file(path) if os.path.exists(path) else None
    if hook.event is None:
        new = str(handler).encode()
        return None if new == old else HookEdit(path, old, new)
    if old is None:
        return HookEdit(path, None, _new_file(hook.event, handler))
    document = JsonDocument(decode(old) if old.strip() else "{}")
    if _is_whole_file(document, _OLD_EVENT):
        return HookEdit(path, old, _new_file(hook.event, handler))
    document = _without_ours(document, _OLD_EVENT)
    if not (ours := next(_find(document, hook.event), None)):
        # Ours goes last, because Codex remembers which hooks a person trusts by their position.
        position = len(list_at(document.value, ("hooks", hook.event)))
        return _edit(path, old, with_member(document, ("hooks", hook.event, position), {"hooks": [handler]}))
    editor = Editor(document)
    if _words_of(at(document.value, ours)) != words:
        editor.replace(ours, handler)
    return _edit(path, old, editor.document.text)


def _removed(hook: Hook, path: Path) -> HookEdit | None:
    if not os.path.exists(path) or "--hook" not in (text := decode(old := read_file(path))):
        return None
    if hook.event is None:
        return HookEdit(path, old, None)
    document = JsonDocument(text)
    for event in (_OLD_EVENT, hook.event):
        if _is_whole_file(document, event) and not path.is_symlink():
            return HookEdit(path, old, None)
        document = _without_ours(document, event)
    return _edit(path, old, document.text)


def save(edit: HookEdit) -> Path | None:
    """Gives the path of the backup, if there was a file. Raises `OSError`, with the file as it was."""
    backup = back_up(edit.path, edit.old) if edit.old else None
    for each in (edit, *edit.more):
        if each.new is not None:
            each.path.parent.mkdir(parents=True, exist_ok=True)
            write_config(each.path, each.old, each.new)
        elif each.old is not None:
            if each.path.read_bytes() != each.old:
                raise FileChanged(errno.EBUSY, "another program changed it meanwhile")
            each.path.unlink()
            if each is not edit:
                with contextlib.suppress(OSError):
                    each.path.parent.rmdir()  # A host complains of an extension's empty folder.
    return backup


def fault(host: Host, machine: Machine) -> Problem | None:
    """Why the host would not run our hook before a prompt in the working folder, or `None` if it would."""
    hook = _hook_of(host)
    files = (*machine.files_at(hook.managed_places), host.home(machine) / hook.file)
    problems = [hook.skips(file, route, machine) for file in files for route in _working(host, file)]
    if problems and all(problems):
        return problems[0]
    if problems:
        is_whole = all(os.path.exists(host.home(machine) / name) for name in hook.more_files)
        return None if is_whole else Problem("part of it is not installed", "run `facevalue setup`")
    is_gone = any(_installed(host, file) for file in files)
    return Problem("its facevalue is gone" if is_gone else "it is not installed", "run `facevalue setup`")


def _hook_of(host: Host) -> Hook:
    return HOOKS[host.id]


def _launcher_for(host: Host, path: Path) -> Sequence[str]:
    """A file that is shared with other machines, as among tracked dotfiles, must hold no path of this one."""
    for words in _installed(host, path).values():
        if is_bare(words[0]) and can_start(Local(words)):
            return words[: -len(_arguments(host))]
    if can_start(Local(("facevalue",))) and git.tracks(Path(os.path.realpath(path))):
        return ["facevalue"]
    program, *rest = launcher()
    return [Path(program).as_posix(), *rest]  # Every shell on Windows takes "/", and some drop a backslash.


def _installed(host: Host, file: Path) -> dict[Route, tuple[str, ...]]:
    """Where the file has our hook for this host, with the words of its command."""
    event = _hook_of(host).event
    found: dict[Route, object] = {}
    with contextlib.suppress(Unreadable, ValueError):
        text = decode(read_file(file))
        if event:
            document = JsonDocument(text)
            found = {route: at(document.value, route) for route in _find(document, event)}
        # In a file of our own, the command is the first JSON list or string that has the flag.
        elif match := re.search(r'\[".*"--hook".*\]|"(?:[^"\\\n]|\\.)* --hook .*?"', text):
            found = {(): {"command": json.loads(match[0])}}
    commands = {route: tuple(_words_of(handler)) for route, handler in found.items()}
    return {route: words for route, words in commands.items() if words[-4:] == _arguments(host)}


def _arguments(host: Host) -> tuple[str, ...]:
    return "status", "--hook", "--host", host.id


def _working(host: Host, file: Path) -> list[Route]:
    return [route for route, words in _installed(host, file).items() if can_start(Local(words))]


def _words_of(handler: object) -> list[str]:
    command = at(handler, ("command",))
    if isinstance(command, list) or at(handler, ("args",)):
        return list(
            map(str, command if isinstance(command, list) else [command, *list_at(handler, ("args",))])
        )
    command = str(command)
    if command.startswith("& '"):  # PowerShell doubles a quote inside a string.
        command = re.sub(r"([\u2018-\u201b])\1", r"\1", command[2:]).replace("''", "'\"'\"'")
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _new_file(event: str, handler: object) -> bytes:
    return json.dumps({"hooks": {event: [{"hooks": [handler]}]}}, indent=2).encode() + b"\n"


def _is_whole_file(document: JsonDocument, event: str) -> bool:
    """Whether the file is just as we made it, with nothing of the user's."""
    ours = next(_find(document, event), None)
    span = document.span(ours) if ours else None
    try:
        handler = json.loads(document.text[span.start : span.end]) if span else None
    except ValueError:
        return False
    return bool(handler) and document.text.encode() == _new_file(event, handler)


def _edit(path: Path, old: bytes, text: str) -> HookEdit | None:
    mark, codec = encoding_of(old)
    return None if (new := mark + text.encode(codec)) == old else HookEdit(path, old, new)


def _find(document: JsonDocument, event: str) -> Iterator[Route]:
    for group in keys_of(at(document.value, ("hooks", event))):
        hooks = ("hooks", event, group, "hooks")
        for index in keys_of(at(document.value, hooks)):
            if _OUR_COMMAND.fullmatch(" ".join(_words_of(at(document.value, (*hooks, index))))):
                yield (*hooks, index)


def _without_ours(document: JsonDocument, event: str) -> JsonDocument:
    while ours := next(_find(document, event), None):
        # A group goes with its only hook, even if it has a matcher too.
        is_alone = len(keys_of(at(document.value, ours[:-1]))) == 1
        document = JsonDocument(without_member(document, ours[:-2] if is_alone else ours))
    return document
