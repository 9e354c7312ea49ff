"""What `wrap` or `unwrap` would do to a file, worked out in full before anything is written."""

import contextlib
import errno
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from facevalue._base.errors import FacevalueError, Problem, Unreadable
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._hosts.editing import wrapping
from facevalue._hosts.editing.editor import Editor, unusual, with_member, without_member
from facevalue._hosts.known.host import EntryProblem, Format, Host
from facevalue._hosts.machine import Machine, matching
from facevalue._hosts.reading import shapes
from facevalue._hosts.reading.configs import (
    PLUGIN_VARIABLE,
    entries_of,
    is_for_stand_ins,
    open_config,
    plugins_entry,
)
from facevalue._hosts.reading.discovery import plugin_files
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import (
    STEER_PROXY,
    STEER_PYTHON,
    can_start,
    is_bare,
    launcher,
    not_ours,
    repository_for,
)
from facevalue._hosts.reading.shapes import Fields, Slot
from facevalue._hosts.reading.variables import pattern_of
from facevalue._hosts.syntax import Document, Number, Route, at, parse
from facevalue._policy.options import Mode, Options, words_for
from facevalue._protocol.endpoint import Local, Remote
from facevalue._secrets.secrets import show
from facevalue._store.files import (
    FileChanged,
    decode,
    encoding_of,
    private_folder,
    read_file,
    write_atomically,
)
from facevalue._store.state import all_folders, digest

Only = Callable[[Entry], bool]
_BACKUPS_KEPT = 10


class NotSaved(Problem):
    """The file is as it was. The message does not name it."""


@dataclass(frozen=True)
class Change:
    """One entry's command or URL before and after, masked and escaped."""

    name: str
    line: int
    before: Escaped
    after: Escaped
    remote: bool


@dataclass(frozen=True)
class Wrapping:
    """How to wrap. The paths in `options` are absolute. A wrapped entry keeps those that are not set."""

    options: Options
    # Whether to write entries that can be committed. One that is already portable stays so anyway.
    portable: bool = False
    # The name that an entry is approved under, where that is not its own.
    name_of: Callable[[Entry], str] | None = None


@dataclass(repr=False)
class Plan:
    """One file's bytes before and after, and what becomes of each entry."""

    path: Path
    host: str
    old: bytes
    new: bytes = b""
    changes: list[Change] = field(default_factory=list)
    # Names of entries that need no change, that have no command or URL, and that cannot be changed.
    settled: list[str] = field(default_factory=list)
    built_in: list[str] = field(default_factory=list)
    refused: list[tuple[str, Escaped]] = field(default_factory=list)
    # Git tracks the file, and it would get a path of this machine.
    tracked: bool = False

    def all_entries(self) -> list[Entry]:
        """The file's entries, as they will be read afterwards."""
        machine = Machine.current()
        return entries_of(open_config(self.path, decode(self.new), machine), machine)

    def entries(self) -> list[Entry]:
        """Those of them that are changed or settled."""
        names = {*self.settled, *(change.name for change in self.changes)}
        return [entry for entry in self.all_entries() if entry.name in names]


def plan(path: Path, how: Wrapping | None, only: Only, earlier: Sequence[Plan] = ()) -> list[Plan]:
    """To wrap, or for `None` to unwrap, the entries that `only` picks. Raises `Unreadable`.

    The plans take up from the `earlier` ones, and have to be saved after them.
    """
    machine, latest = Machine.current(), {os.path.realpath(each.path): each.new for each in earlier}

    def content(file: Path) -> bytes:
        return latest.get(os.path.realpath(file)) or read_file(file)

    data = content(path)
    config = open_config(path, decode(data), machine)
    host = config.origin.host
    own = host.home(machine) / (host.replaces_plugins_in or "")
    is_own = is_for_stand_ins(path, host, machine)
    if not (is_own or (how and config.origin.plugins and os.path.isfile(own))):
        return [_edited(path, data, how, only, machine)]

    stand_ins, done = Plan(path if is_own else own, host.name, old := content(own), old), set()
    for (slot, _), entry in zip(config.slots, entries_of(config, machine), strict=True):
        if not (only(entry) and entry.plugin_key) or (is_own and how and not entry.outdated):
            continue
        if is_own:
            _take_out(stand_ins, slot, entry)
            done.add(slot.name)
            original = plugins_entry(host, entry.plugin_key, slot.name, machine)
        else:
            original = None if entry.disabled else (slot, entry)
        if how and original:
            options = _options(entry.wrapped or Options(), how, entry)
            done |= {slot.name} if _stand_in(stand_ins, *original, options, host, machine) else set()
    rest = _edited(
        path, stand_ins.new if is_own else data, how, lambda e: only(e) and e.name not in done, machine
    )
    if is_own:
        return [replace(rest, old=data, changes=stand_ins.changes + rest.changes)]
    return [stand_ins, rest] if stand_ins.changes else [rest]


def _stand_in(result: Plan, slot: Slot, entry: Entry, options: Options, host: Host, machine: Machine) -> bool:
    """Add a wrapped copy of a plugin's entry to the user's config, where the plugin's update leaves it alone.

    It is given up unless the host would start the very same server, and still could after an update.
    """
    files = plugin_files(host, machine).get(Path(os.path.realpath(entry.path)), ())
    plugin, format = next((each for each in files if each.key == entry.plugin_key), None), host.formats[0]
    if not (plugin and entry.endpoint and isinstance(slot.fields, dict)) or entry.obstacle or entry.wrapped:
        return False
    root = json.dumps(str(plugin.root))[1:-1]
    fields = json.loads(json.dumps(slot.fields).replace("${extensionPath}", root))
    variables = dict(shapes.pairs_of(fields, format.env))
    is_tied = plugin.is_versioned and root in json.dumps(entry.endpoint)
    if is_tied or (host.keeps_plugins_keys and variables.keys() & (STEER_PYTHON | STEER_PROXY)):
        return False
    # Numbers were read as text, and hosts refuse a timeout in quotes.
    is_number = re.compile(r"\d+(\.\d+)?").fullmatch
    copy = {key: Number(v) if isinstance(v, str) and is_number(v) else v for key, v in fields.items()}
    route = (*format.tables[0], slot.name)
    try:
        document = parse(decode(result.new), result.path.suffix)
        if at(document.value, route) is not None:
            return False
        text = with_member(document, route, copy | {format.env: variables | {PLUGIN_VARIABLE: plugin.key}})
        how = Wrapping(options, name_of=lambda _: options.name or slot.name)
        made = _edited(result.path, _encoded(text, result.old), how, lambda e: e.name == slot.name, machine)
        editor = Editor(parse(decode(made.new), result.path.suffix))
        for key in format.urls if host.keeps_plugins_keys and made.changes else ():
            editor.add_after((*route, format.command), key, "")
        made.new = _encoded(editor.document.text, result.old)
        if not made.changes or any(each.outdated for each in made.entries()):
            return False
    except (EntryProblem, Unreadable):
        return False
    result.new = made.new
    result.changes = [change for change in result.changes if change.name != slot.name] + made.changes
    return True


def _take_out(result: Plan, slot: Slot, entry: Entry) -> None:
    """Remove a stand-in, so that the host goes by the plugin again."""
    document = parse(decode(result.new), result.path.suffix)
    text = without_member(document, slot.route)
    if at(parse(text.strip() or "{}").value, slot.route) is not None:
        result.refused.append((slot.name, Escaped(f"{unusual()}")))
        return
    result.new = _encoded(text, result.old)
    before = Escaped(show(entry.launcher._replace(env=())) if entry.launcher else "")
    result.changes.append(
        Change(slot.name, entry.line, f"{before} proxy ...", "whatever its plugin says", False)
    )


def _encoded(text: str, like: bytes) -> bytes:
    mark, codec = encoding_of(like)
    return mark + text.encode(codec)


def _edited(path: Path, data: bytes, how: Wrapping | None, only: Only, machine: Machine) -> Plan:
    """The plan that edits entries where they stand."""
    config = open_config(path, decode(data), machine)
    format, document = config.origin.format, config.document
    result = Plan(path, config.origin.host.name, data)
    edits: dict[Route, Callable[[Document, Route], Document]] = {}
    for (slot, plugin), entry in zip(config.slots, entries_of(config, machine), strict=True):
        # A partial entry runs the command of another layer, and that is the one to wrap.
        is_partial = format.layered and not entry.obstacle and not shapes.has_address(slot.fields, format)
        if not only(entry) or is_partial:
            continue
        try:
            if how is None:
                edits[slot.route] = partial(wrapping.unwrap, format=format)
            elif entry.built_in:
                result.built_in.append(slot.name)
            else:
                edits[slot.route] = partial(
                    wrapping.wrap,
                    format=format,
                    words=_words(entry, slot, (plugin or config.origin).format, how),
                )
        except EntryProblem as problem:
            result.refused.append((slot.name, Escaped(f"{problem}")))

    edited = document
    for slot in (slot for slot, _ in config.slots if slot.route in edits):
        try:
            edited = edits[slot.route](edited, slot.route)
        except EntryProblem as problem:
            result.refused.append((slot.name, Escaped(f"{problem}")))
            continue
        old, new = at(document.value, slot.route), at(edited.value, slot.route)
        if old == new:
            result.settled.append(slot.name)
        else:
            result.changes.append(_change(slot.name, document.line(slot.route), old, new, format))
    result.new = _encoded(edited.text, data) if result.changes else data
    return result


def _words(entry: Entry, slot: Slot, format: Format, how: Wrapping) -> list[str]:
    """The proxy's command line for one entry, without its server. Raises `EntryProblem`."""
    if entry.obstacle:
        raise EntryProblem(entry.obstacle.cause, entry.obstacle.advice)
    assert isinstance(slot.fields, dict)  # Anything else is an obstacle.
    line = wrapping.proxy_of(slot.fields, format)
    options = _options(line.flags.options if line else Options(), how, entry)
    repository = repository_for(entry.path)
    was_portable = bool(line and repository and not os.path.isabs(line.launcher[0]))
    steering = _steering_from_elsewhere(entry, slot.fields, format)
    if format.needs_bare_command:
        if not can_start(Local(("facevalue",))):
            raise EntryProblem("its host takes no path as a command here", "put facevalue on your PATH")
        program = ["facevalue"]
    elif not (how.portable or was_portable):
        program = launcher(isolated=bool(steering))
    elif steering:
        raise EntryProblem(
            f"its {reveal(min(steering))} would steer the proxy too", "set that in the entry itself"
        )
    else:
        start = entry.launcher or Local(())
        is_kept = line and start.argv and is_bare(line.launcher[0]) and not not_ours(start, entry.folder)
        program = list(line.launcher) if line and is_kept else ["facevalue"]
        if not_ours(start._replace(argv=tuple(program)), entry.folder):
            raise EntryProblem(
                "its PATH leads to a facevalue of the project's own", "remove that folder from it"
            )
        options = _portable(options, entry, repository)
    words = [*program, "proxy", *words_for(options)]
    kept = line.argv if line else ()
    if any(pattern_of(format.variables).search(word) for word in words if word not in kept):
        raise EntryProblem("its host would take its name, or a path, for a variable", "rename that")
    return words


def _options(old: Options, how: Wrapping, entry: Entry) -> Options:
    new = how.options
    new = (new if new.enforcing else old)._replace(
        content=new.content or old.content, lock=new.lock or old.lock, log=new.log or old.log
    )
    if new.mode is Mode.AS_APPROVED and not new.lock:
        raise FacevalueError(f'--as-approved needs --lock, since "{brief(entry.name)}" has no lock yet.')
    # The lock holds the server under the name that the proxy has had until now.
    name = how.name_of(entry) if how.name_of else old.name or entry.name
    return new._replace(name=name, max_size=how.options.max_size or old.max_size)


def _steering_from_elsewhere(entry: Entry, fields: Fields, format: Format) -> set[str]:
    """Python's variables that reach the entry from a file or a list, where `wrap` cannot rename them."""
    command, written = entry.launcher or entry.endpoint, shapes.command_of(fields, format)
    if not (isinstance(command, Local) and written):
        return set()
    return (dict(command.env).keys() - dict(written.env).keys()) & STEER_PYTHON


def _portable(options: Options, entry: Entry, repository: Path | None) -> Options:
    if options.log and os.path.isabs(options.log):
        raise EntryProblem("its --log is a path of this machine", "wrap it without that")
    if not options.lock or not os.path.isabs(options.lock):
        return options
    command = entry.launcher or entry.endpoint
    cwd = command.cwd if isinstance(command, Local) else None
    lock, top = Path(options.lock).resolve(), repository and repository.resolve()
    if top is None:
        raise EntryProblem("it is not a project's entry in a Git repository", "wrap it without --portable")
    if not lock.is_relative_to(top):
        raise EntryProblem("a portable entry needs a lock inside its repository", "give --lock one that is")
    if cwd and not Path(cwd).resolve().is_relative_to(top):
        raise EntryProblem('its "cwd" is outside the repository, where the lock is not found', "remove that")
    is_folder = options.lock.endswith(("/", os.sep))
    return options._replace(lock=lock.relative_to(top).as_posix() + ("/" if is_folder else ""))


def _change(name: str, line: int, old: object, new: object, format: Format) -> Change:
    # The file's own lines are never shown: any of them may hold a secret that nothing marks as one.
    ends = [
        shapes.command_of(fields, format) or shapes.as_written(fields, format)
        for fields in (old, new)
        if isinstance(fields, dict)
    ]
    before, after = (Escaped(show(end) if end else "") for end in ends)
    return Change(name, line, before, after, isinstance(ends[0], Remote))


def save(plan: Plan) -> Path:
    """Write the plan's file, and give the path of its backup. Raises `NotSaved`."""
    try:
        if not os.path.isfile(plan.path) or not os.access(plan.path, os.W_OK):
            raise NotSaved(
                "it is not a file that you may write", "change its permissions, or run as its owner"
            )
        backup = back_up(plan.path, plan.old)
        # Hosts write to these files while they run, and a person may have taken a while to answer.
        write_config(plan.path, plan.old, plan.new)
    except FileChanged:
        raise NotSaved("it was changed meanwhile", "run this again") from None
    except OSError as error:
        raise NotSaved(
            f"it or its backup cannot be written ({error.strerror})", "fix that and try again"
        ) from None
    # The note lets `unwrap --all` find the file again.
    with contextlib.suppress(OSError, Unreadable):
        note = private_folder("edited") / digest(os.path.realpath(plan.path))
        if any(entry.wrapped for entry in plan.all_entries()):
            write_atomically(note, os.fsencode(os.path.abspath(plan.path)), private=True)
        else:
            note.unlink()
    return backup


def edited_configs() -> dict[Path, Path]:
    """The configs in which this person has wrapped an entry, each with our note of it. Some may be gone."""
    notes = (note for folder in all_folders("edited") for note in matching(folder, "*"))
    return {Path(os.fsdecode(note.read_bytes())): note for note in notes}


def write_config(path: Path, old: bytes | None, new: bytes) -> None:
    """Put `new` in the place of `old`, of which there is a backup. Raises `OSError`."""
    try:
        write_atomically(path, new, expected=old)
    except OSError as error:
        if isinstance(error, FileChanged) or error.errno != errno.EBUSY:
            raise
        # A file that is mounted by itself, as in a dev container, cannot be replaced.
        with path.open("r+b") as file:
            file.write(new)
            file.truncate()


def back_up(path: Path, data: bytes) -> Path:
    """Keep a private copy of a config, and give its path."""
    folder, key = private_folder("backups"), _backup_key(path)
    backup = folder / f"{key}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{path.name[-100:]}"
    write_atomically(backup, data, private=True)
    for old in sorted(folder.glob(f"{key}-*"))[:-_BACKUPS_KEPT]:
        old.unlink(missing_ok=True)
    return backup


def backups_of(path: Path) -> list[Path]:
    """The copies that are kept of a config, the oldest first."""
    pattern = f"{_backup_key(path)}-*"
    return [backup for folder in all_folders("backups") for backup in matching(folder, pattern)]


def _backup_key(path: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:8]
