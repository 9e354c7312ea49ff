"""Adding our hook to a host's settings, finding it there, and removing it.

Only our own text is added or removed, so the rest of a file keeps its layout and comments.
"""

import contextlib
import errno
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped, reveal
from facevalue._hosts.editing.editor import Editor, keys_of, with_member, without_member
from facevalue._hosts.editing.plans import NotSaved, back_up, edited_configs, encoded_like, write_config
from facevalue._hosts.hooks import definitions, events
from facevalue._hosts.hooks.commands import Command, words_in_handler, words_in_javascript
from facevalue._hosts.hooks.definitions import HOOKS, Hook, Listing
from facevalue._hosts.hooks.switches import Installed
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, matching, short_path, table_in
from facevalue._hosts.reading.launcher import can_start, is_bare, launcher, may_be_tracked
from facevalue._hosts.syntax import JsonDocument, Route, at, list_at
from facevalue._protocol.endpoint import Local
from facevalue._store.files import FileChanged, decode, read_file, write_atomically
from facevalue._store.state import all_folders, digest, own_folder

# Version 1.1 installed a hook that only warned, under this event. It named no host.
_EVENT_OF_1_1 = "SessionStart"
_OUR_COMMAND = re.compile(r"(?i)(?:.*[\s/\\])?facevalue(?:\.exe)? status --hook(?: --host [\w-]+)?")
# The keys of a handler that hold a command. A person may have changed the others, such as the timeout.
_COMMAND_KEYS = ("command", "commandWindows", "bash", "powershell")


@dataclass(frozen=True)
class FileEdit:
    """A change to one file. `None` stands for a file that does not exist."""

    path: Path
    old: bytes | None
    new: bytes | None


@dataclass(frozen=True)
class Site:
    """A hook, and the folder of one profile of its host."""

    hook: Hook
    folder: Path

    @classmethod
    def of(cls, host: Host, machine: Machine) -> "Site":
        """That of the profile which is in use."""
        hook = HOOKS[host.id]
        return cls(hook, hook.folder(machine))

    @property
    def file(self) -> Path:
        return self.folder / self.hook.file

    @property
    def extension_files(self) -> list[Path]:
        """The extension's list of hooks and its manifest, if the host needs one."""
        if not self.hook.extension:
            return []
        folder = self.folder / self.hook.extension
        return [folder / definitions.EXTENSION_HOOKS, folder / definitions.EXTENSION_MANIFEST]


def add(host: Host, machine: Machine) -> Escaped | None:
    """Install this facevalue's hook, or bring an older one up to date. Gives what to tell the person.

    It gives `None` if there was nothing to do. It raises `NotSaved`, whose message names the file.
    """
    site = Site.of(host, machine)
    shown = reveal(short_path(site.file))
    was_there = bool(installed(site, machine))
    try:
        edits = adding(host, machine)
        save(edits)
    except Unreadable as error:
        raise NotSaved(f"{shown}: {error.cause}", error.advice) from None
    except OSError as error:
        raise NotSaved(f"{shown} cannot be written ({error.strerror})", "fix that and try again") from None
    if not edits:
        return None
    _remember(site)
    message = Escaped(f"Added the hook to {shown}.")
    if was_there:
        message = f"Updated the hook in {shown}."
    if site.hook.needs_trust and os.path.exists(site.file):
        return f"{message} Start {reveal(host.name)}, and say yes when it asks you to trust the hook."
    return message


def adding(host: Host, machine: Machine) -> list[FileEdit]:
    """The edits that make the host run this facevalue. There are none if it does. Raises `Unreadable`."""
    site = Site.of(host, machine)
    listing = site.hook.listing
    if listing is None:
        return _changes({site.file: definitions.plugin_text(_command(site, machine)).encode()})

    administrators = [each for each in installed(site, machine) if each.is_managed and is_working(each)]
    if administrators:
        # An administrator's hook does the work of the user's own.
        handler = _handler_at(administrators[0])
        wanted = {site.file: _without_hook(site)}
    else:
        handler = listing.handler(_command(site, machine), machine.system == "windows")
        wanted = {site.file: _with_hook(site.file, listing, handler)}
    if site.extension_files:
        hooks, manifest = site.extension_files
        wanted[hooks] = _new_file(listing, handler)
        wanted[manifest] = definitions.EXTENSION_MANIFEST_TEXT.encode()
    return _changes(wanted)


def removing(site: Site) -> list[FileEdit]:
    """The edits that take our hook out. There are none if it is not there. Raises `Unreadable`."""
    return _changes({site.file: _without_hook(site), **dict.fromkeys(site.extension_files)})


def save(edits: list[FileEdit]) -> Path | None:
    """Make the edits, and give the path of the first file's backup if it has one. Raises `OSError`."""
    backup = None
    if edits and edits[0].old:
        backup = back_up(edits[0].path, edits[0].old)
    for edit in edits:
        if edit.new is not None:
            edit.path.parent.mkdir(parents=True, exist_ok=True)
            write_config(edit.path, edit.old, edit.new)
            continue
        if edit.path.read_bytes() != edit.old:
            raise FileChanged(errno.EBUSY, "another program changed it meanwhile")
        edit.path.unlink()
        # Gemini CLI complains of an extension's empty folder.
        is_in_our_extension = "facevalue" in (edit.path.parent.name, edit.path.parent.parent.name)
        if is_in_our_extension:
            with contextlib.suppress(OSError):
                edit.path.parent.rmdir()
    return backup


def installed(site: Site, machine: Machine) -> list[Installed]:
    """Our handlers that can hold this host's prompts. An administrator's come first."""
    found = []
    for file in (*machine.files_at(site.hook.managed_places), site.file):
        for route, words in _commands_in(file, site.hook.listing).items():
            if _runs(site.hook, words):
                found.append(Installed(file, route, words, is_managed=file != site.file))
    return found


def _runs(hook: Hook, words: list[str]) -> bool:
    """Whether a command of ours ends in this hook's arguments, and so is not another host's."""
    arguments = hook.arguments
    return words[-len(arguments) :] == arguments


def is_working(handler: Installed) -> bool:
    return can_start(Local(tuple(handler.words)))


def sites_in_use(machine: Machine) -> list[Site]:
    """Where each host would have our hook, in the profile that the environment chooses."""
    return [Site(hook, hook.folder(machine)) for hook in HOOKS.values()]


def sites_elsewhere(machine: Machine) -> list[Site]:
    """Where this person may have our hook in any profile, such as one that CLAUDE_CONFIG_DIR chose."""
    # Another profile may be in use, so find the usual one by leaving out the variables that move a home.
    # Each is "~", or a variable such as "$CODEX_HOME".
    starts = {home.partition("/")[0] for hook in HOOKS.values() for home in hook.host.homes}
    usual = {name: value for name, value in machine.environ.items() if f"${name}" not in starts}
    sites = sites_in_use(replace(machine, environ=usual))
    for folder in all_folders("hooks"):
        for note in map(table_in, matching(folder, "*.json")):
            if note.get("host") in HOOKS:
                sites.append(Site(HOOKS[note["host"]], Path(note["folder"])))
    # Version 1.2 kept no such notes. A profile's hook lies beside the config that was wrapped there.
    for config in edited_configs():
        for hook in HOOKS.values():
            commands = _commands_in(config.parent / hook.file, hook.listing).values()
            if any(_runs(hook, words) and not is_bare(words[0]) for words in commands):
                sites.append(Site(hook, config.parent))
    return sites


def _remember(site: Site) -> None:
    note = json.dumps({"host": site.hook.host_id, "folder": str(site.folder)})
    # Without the note, the only loss is that `unwrap --all` must be run in this profile.
    with contextlib.suppress(OSError):
        write_atomically(own_folder("hooks") / f"{digest(note)}.json", note.encode(), private=True)


def _command(site: Site, machine: Machine) -> Command:
    places = [site.file]
    if site.hook.extension:
        places.append(site.folder / site.hook.extension)
    where = " and ".join(_from_home(place, machine) for place in places)
    message = (
        "facevalue could not run, so nothing was checked and this prompt is held. "
        "Install facevalue again, and run: facevalue setup. "
        f"Or, to go on unprotected, delete the facevalue hook from {where}"
    )
    fallback: dict[str, object] = {}
    for host_id in site.hook.readers:
        fallback |= events.holding(host_id, message)
    return Command([*_launcher_for(site, machine), *site.hook.arguments], fallback)


def _from_home(path: Path, machine: Machine) -> str:
    if path.is_relative_to(machine.home):
        return f"~/{path.relative_to(machine.home).as_posix()}"
    return path.as_posix()


def _launcher_for(site: Site, machine: Machine) -> list[str]:
    """A file that is shared with other machines, as among tracked dotfiles, must hold no path of this one."""
    for each in installed(site, machine):
        if is_bare(each.words[0]) and is_working(each):
            return each.words[: -len(site.hook.arguments)]
    if can_start(Local(("facevalue",))) and may_be_tracked(Path(os.path.realpath(site.file))):
        return ["facevalue"]
    program, *rest = launcher()
    return [Path(program).as_posix(), *rest]  # Every shell on Windows takes "/", and some drop a backslash.


def _changes(wanted: dict[Path, bytes | None]) -> list[FileEdit]:
    """The edits that give each file its wanted bytes. A file for which `None` is wanted is deleted."""
    edits = [FileEdit(path, _content(path), new) for path, new in wanted.items()]
    return [edit for edit in edits if edit.old != edit.new]


def _content(path: Path) -> bytes | None:
    if not os.path.exists(path):
        return None
    return read_file(path)


def _with_hook(path: Path, listing: Listing, handler: object) -> bytes:
    """The file's bytes, with this handler as our only one."""
    old = _content(path)
    if old is None:
        return _new_file(listing, handler)
    document = JsonDocument("{}")
    if old.strip():
        document = JsonDocument(decode(old))
    if _is_all_ours(document, listing) or _is_all_ours(document, _as_in_1_1(listing)):
        return _new_file(listing, handler)

    document = _without_ours(document, _as_in_1_1(listing))
    ours = next(_routes_of_ours(document, listing), None)
    if ours is None:
        for key, value in listing.header.items():
            if at(document.value, (key,)) is None:
                document = JsonDocument(with_member(document, (key,), value))
        # Ours goes last, because Codex remembers which hooks a person trusts by their position.
        position = len(list_at(document.value, ("hooks", listing.event)))
        text = with_member(document, ("hooks", listing.event, position), _item(listing, handler))
        return encoded_like(old, text)

    editor = Editor(document)
    if any(at(document.value, (*ours, key)) != at(handler, (key,)) for key in _COMMAND_KEYS):
        editor.replace(ours, handler)
    return encoded_like(old, editor.document.text)


def _without_hook(site: Site) -> bytes | None:
    """The file's bytes without our handlers, or `None` if there is then no need for the file."""
    old, listing = _content(site.file), site.hook.listing
    if old is None or "--hook" not in decode(old):
        return old
    if listing is None:
        return None
    document = JsonDocument(decode(old))
    for each in (_as_in_1_1(listing), listing):
        if _is_all_ours(document, each) and not site.file.is_symlink():
            return None
        document = _without_ours(document, each)
    return encoded_like(old, document.text)


def _as_in_1_1(listing: Listing) -> Listing:
    return replace(listing, event=_EVENT_OF_1_1)


def _item(listing: Listing, handler: object) -> object:
    if listing.has_groups:
        return {"hooks": [handler]}
    return handler


def _new_file(listing: Listing, handler: object) -> bytes:
    settings = {**listing.header, "hooks": {listing.event: [_item(listing, handler)]}}
    return json.dumps(settings, indent=2).encode() + b"\n"


def _is_all_ours(document: JsonDocument, listing: Listing) -> bool:
    """Whether the file is just as we made it, with nothing of the user's."""
    ours = next(_routes_of_ours(document, listing), None)
    if ours is None:
        return False
    return document.text.encode() == _new_file(listing, _exactly_at(document, ours))


def _handler_at(handler: Installed) -> object:
    return _exactly_at(JsonDocument(decode(read_file(handler.file))), handler.route)


def _exactly_at(document: JsonDocument, route: Route) -> object:
    """A handler with its numbers as numbers. A document has them as text."""
    try:
        return json.loads(Editor(document).source(route).text)
    except (Problem, ValueError):
        return at(document.value, route)


def _commands_in(file: Path, listing: Listing | None) -> dict[Route, list[str]]:
    """The words of each of our commands in a file. One that cannot be read has none."""
    try:
        text = decode(read_file(file))
        if listing is None:
            return {(): words_in_javascript(text)}
        document = JsonDocument(text)
    except Unreadable:
        return {}
    routes = _routes_of_ours(document, listing)
    return {route: words_in_handler(at(document.value, route)) for route in routes}


def _routes_of_ours(document: JsonDocument, listing: Listing) -> Iterator[Route]:
    top: Route = ("hooks", listing.event)
    lists = [top]
    if listing.has_groups:
        lists = [(*top, group, "hooks") for group in keys_of(at(document.value, top))]
    for handlers in lists:
        for index in keys_of(at(document.value, handlers)):
            words = words_in_handler(at(document.value, (*handlers, index)))
            if _OUR_COMMAND.fullmatch(" ".join(words)):
                yield (*handlers, index)


def _without_ours(document: JsonDocument, listing: Listing) -> JsonDocument:
    # Each removal moves the routes of the rest.
    while route := next(_routes_of_ours(document, listing), None):
        # A group goes with its only handler, even if it has a matcher too.
        if listing.has_groups and len(keys_of(at(document.value, route[:-1]))) == 1:
            route = route[:-2]
        document = JsonDocument(without_member(document, route))
    return document
