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
from pathlib import Path

from facevalue._base.errors import FacevalueError, Problem, Unreadable
from facevalue._base.reveal import BLANK, Escaped, brief, reveal
from facevalue._hosts.editing import wrapping
from facevalue._hosts.editing.editor import Editor, unusual, with_member, without_member
from facevalue._hosts.known.host import EntryProblem, Format, Host, Plugin
from facevalue._hosts.machine import Machine, matching
from facevalue._hosts.reading import shapes
from facevalue._hosts.reading.configs import (
    PLUGIN_VARIABLE,
    Config,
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
    ProxyLine,
    can_start,
    is_bare,
    launcher,
    not_ours,
    repository_for,
)
from facevalue._hosts.reading.shapes import Fields, Slot
from facevalue._hosts.reading.variables import pattern_of
from facevalue._hosts.syntax import Document, Number, at, parse
from facevalue._policy.options import Mode, Options, words_for
from facevalue._protocol.endpoint import Endpoint, Local, Remote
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
_NUMBER = re.compile(r"\d+(\.\d+)?")


class NotSaved(Problem):
    """The file is as it was. The message does not name it."""


@dataclass(frozen=True)
class EntryChange:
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
    changes: list[EntryChange] = field(default_factory=list)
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

    Most entries are edited where they stand. But a plugin's update would undo an edit to its file. So where
    the host allows it, a plugin's server gets a *stand-in*: a wrapped copy in the user's own config.
    """
    machine = Machine.current()
    data = _content(path, earlier)
    config = open_config(path, decode(data), machine)
    host = config.origin.host
    if is_for_stand_ins(path, host, machine):
        return [_plan_for_users_config(config, data, how, only, machine)]

    users_config = host.home(machine) / (host.replaces_plugins_in or "")
    if not (how and config.origin.plugins and os.path.isfile(users_config)):
        return [_edited(path, data, how, only, machine)]

    users_data = _content(users_config, earlier)
    stand_ins = Plan(users_config, host.name, old=users_data, new=users_data)
    done = set()
    for slot, entry in _slots_with_entries(config, machine):
        if not only(entry) or not entry.plugin_key or entry.disabled:
            continue
        options = _options(entry.wrapped or Options(), how, entry)
        if _add_stand_in(stand_ins, slot, entry, options, host, machine):
            done.add(slot.name)
    rest = _edited(path, data, how, lambda entry: only(entry) and entry.name not in done, machine)
    if stand_ins.changes:
        return [stand_ins, rest]
    return [rest]


def _content(path: Path, earlier: Sequence[Plan]) -> bytes:
    """The file's bytes as the earlier plans leave them."""
    latest = {os.path.realpath(each.path): each.new for each in earlier}
    return latest.get(os.path.realpath(path)) or read_file(path)


def _slots_with_entries(config: Config, machine: Machine) -> list[tuple[Slot, Entry]]:
    slots = [slot for slot, _ in config.slots]
    return list(zip(slots, entries_of(config, machine), strict=True))


def _plan_for_users_config(
    config: Config, data: bytes, how: Wrapping | None, only: Only, machine: Machine
) -> Plan:
    """Unwrapping removes a stand-in. Wrapping makes one afresh if its plugin has changed."""
    host = config.origin.host
    stand_ins = Plan(config.path, host.name, old=data, new=data)
    done = set()
    for slot, entry in _slots_with_entries(config, machine):
        if not only(entry) or not entry.plugin_key:
            continue
        if how and not entry.outdated:
            continue
        _remove_stand_in(stand_ins, slot, entry)
        done.add(slot.name)
        original = plugins_entry(host, entry.plugin_key, slot.name, machine)
        if how and original:
            options = _options(entry.wrapped or Options(), how, entry)
            _add_stand_in(stand_ins, *original, options, host, machine)
    rest = _edited(
        config.path, stand_ins.new, how, lambda entry: only(entry) and entry.name not in done, machine
    )
    return replace(rest, old=data, changes=stand_ins.changes + rest.changes)


def _add_stand_in(
    result: Plan, slot: Slot, entry: Entry, options: Options, host: Host, machine: Machine
) -> bool:
    """Add a wrapped copy of a plugin's entry to the user's config, and say whether that could be done."""
    format = host.formats[0]
    route = (*format.tables[0], slot.name)
    how = Wrapping(options, name_of=lambda _: options.name or slot.name)
    plugin = _plugin_of(entry, host, machine)
    copy = plugin and _copy_of(slot, entry, plugin)
    if not copy:
        return False
    try:
        document = parse(decode(result.new), result.path.suffix)
        if at(document.value, route) is not None:
            return False
        with_copy = encoded_like(result.old, with_member(document, route, copy))
        made = _edited(result.path, with_copy, how, lambda each: each.name == slot.name, machine)
        if not made.changes:
            return False
        editor = Editor(parse(decode(made.new), result.path.suffix))
        if host.keeps_plugins_keys:
            # A URL that is left over from the plugin's entry would win over our command.
            for key in format.urls:
                editor.add_after((*route, format.command), key, "")
        made.new = encoded_like(result.old, editor.document.text)
        if any(each.outdated for each in made.entries()):
            return False
    except (EntryProblem, Unreadable):
        return False
    result.new = made.new
    result.changes = [change for change in result.changes if change.name != slot.name] + made.changes
    return True


def _plugin_of(entry: Entry, host: Host, machine: Machine) -> Plugin | None:
    for plugin in plugin_files(host, machine).get(Path(os.path.realpath(entry.path)), ()):
        if plugin.key == entry.plugin_key:
            return plugin
    return None


def _copy_of(slot: Slot, entry: Entry, plugin: Plugin) -> Fields | None:
    """A stand-in's fields, unless the host would not start the very same server, now and after an update."""
    if not entry.endpoint or not isinstance(slot.fields, dict) or entry.obstacle or entry.wrapped:
        return None
    format = plugin.host.formats[0]
    # The folder is put into JSON text, so it is escaped as JSON, without the quotes around it.
    root = json.dumps(str(plugin.root))[1:-1]
    fields: Fields = json.loads(json.dumps(slot.fields).replace("${extensionPath}", root))
    variables = dict(shapes.pairs_of(fields, format.env))
    # An update moves such a plugin to another folder.
    if plugin.is_versioned and root in json.dumps(entry.endpoint):
        return None
    # Wrapping renames these variables, but the host would still take them from the plugin's entry.
    if plugin.host.keeps_plugins_keys and variables.keys() & (STEER_PYTHON | STEER_PROXY):
        return None
    # Numbers were read as text, and hosts refuse a timeout in quotes.
    for key, value in fields.items():
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            fields[key] = Number(value)
    return fields | {format.env: variables | {PLUGIN_VARIABLE: plugin.key}}


def _remove_stand_in(result: Plan, slot: Slot, entry: Entry) -> None:
    """The host then goes by the plugin again."""
    document = parse(decode(result.new), result.path.suffix)
    text = without_member(document, slot.route)
    if at(parse(text.strip() or "{}").value, slot.route) is not None:
        result.refused.append((slot.name, Escaped(f"{unusual()}")))
        return
    result.new = encoded_like(result.old, text)
    before = _shown(entry.launcher and entry.launcher._replace(env=()))
    result.changes.append(
        EntryChange(
            slot.name,
            entry.line,
            before=f"{before} proxy ...",
            after="whatever its plugin says",
            remote=False,
        )
    )


def encoded_like(old: bytes, text: str) -> bytes:
    """The text in the encoding of `old`, with its byte order mark if it has one."""
    mark, codec = encoding_of(old)
    return mark + text.encode(codec)


def _edited(path: Path, data: bytes, how: Wrapping | None, only: Only, machine: Machine) -> Plan:
    """The plan that edits entries where they stand."""
    config = open_config(path, decode(data), machine)
    format, original = config.origin.format, config.document
    result = Plan(path, config.origin.host.name, old=data, new=data)
    edited: Document = original
    for (slot, plugin), entry in zip(config.slots, entries_of(config, machine), strict=True):
        # A partial entry runs the command of another layer, and that is the one to wrap.
        is_partial = format.layered and not entry.obstacle and not shapes.has_address(slot.fields, format)
        if not only(entry) or is_partial:
            continue
        if how and entry.built_in:
            result.built_in.append(slot.name)
            continue
        try:
            if how:
                words = _words(entry, slot, (plugin or config.origin).format, how)
                edited = wrapping.wrap(edited, slot.route, format, words)
            else:
                edited = wrapping.unwrap(edited, slot.route, format)
        except EntryProblem as problem:
            result.refused.append((slot.name, Escaped(f"{problem}")))
            continue
        old, new = at(original.value, slot.route), at(edited.value, slot.route)
        if old == new:
            result.settled.append(slot.name)
        else:
            result.changes.append(_change(slot.name, original.line(slot.route), old, new, format))
    if result.changes:
        result.new = encoded_like(data, edited.text)
    return result


def _words(entry: Entry, slot: Slot, format: Format, how: Wrapping) -> list[str]:
    """The proxy's command line for one entry, without its server. Raises `EntryProblem`."""
    if entry.obstacle:
        raise EntryProblem(entry.obstacle.cause, entry.obstacle.advice)
    assert isinstance(slot.fields, dict)  # Anything else is an obstacle.
    repository = repository_for(entry.path)
    steering = _steering_from_elsewhere(entry, slot.fields, format)
    line = wrapping.proxy_of(slot.fields, format)
    old_options, old_words, is_portable = Options(), set(), how.portable
    if line:
        old_options, old_words = line.flags.options, set(line.argv)
        is_portable = is_portable or bool(repository and not os.path.isabs(line.launcher[0]))
    options = _options(old_options, how, entry)

    if format.needs_bare_command:
        if not can_start(Local(("facevalue",))):
            raise EntryProblem("its host takes no path as a command here", "put facevalue on your PATH")
        program = ["facevalue"]
    elif not is_portable:
        program = launcher(isolated=bool(steering))
    elif steering:
        raise EntryProblem(
            f"its {reveal(min(steering))} would steer the proxy too", "set that in the entry itself"
        )
    else:
        program = _portable_launcher(entry, line)
        options = _portable_options(options, entry, repository)

    words = [*program, "proxy", *words_for(options)]
    if any(pattern_of(format.variables).search(word) for word in words if word not in old_words):
        raise EntryProblem("its host would take its name, or a path, for a variable", "rename that")
    return words


def _portable_launcher(entry: Entry, line: ProxyLine | None) -> list[str]:
    """Plain `facevalue`, unless the entry already has a good launcher such as `uv run facevalue`."""
    started = entry.launcher or Local(())
    program: tuple[str, ...] = ("facevalue",)
    if line and started.argv and is_bare(line.launcher[0]) and not not_ours(started, entry.folder):
        program = line.launcher
    if not_ours(started._replace(argv=program), entry.folder):
        raise EntryProblem("its PATH leads to a facevalue of the project's own", "remove that folder from it")
    return list(program)


def _options(old: Options, how: Wrapping, entry: Entry) -> Options:
    """The options that were asked for, and for the rest, those that the entry has."""
    asked = how.options
    # The lock holds the server under the name that the proxy has had until now.
    name = old.name or entry.name
    if how.name_of:
        name = how.name_of(entry)
    # The mode changes only if one that enforces was asked for.
    options = old
    if asked.enforcing:
        options = asked
    options = options._replace(
        name=name,
        content=asked.content or old.content,
        lock=asked.lock or old.lock,
        log=asked.log or old.log,
        max_size=asked.max_size or old.max_size,
    )
    if options.mode is Mode.AS_APPROVED and not options.lock:
        raise FacevalueError(f'--as-approved needs --lock, since "{brief(entry.name)}" has no lock yet.')
    return options


def _steering_from_elsewhere(entry: Entry, fields: Fields, format: Format) -> set[str]:
    """Python's variables that reach the entry from a file or a list, where `wrap` cannot rename them."""
    command, written = entry.launcher or entry.endpoint, shapes.command_of(fields, format)
    if not (isinstance(command, Local) and written):
        return set()
    return (dict(command.env).keys() - dict(written.env).keys()) & STEER_PYTHON


def _portable_options(options: Options, entry: Entry, repository: Path | None) -> Options:
    """The same options, with the lock named from the top of the repository."""
    if options.log and os.path.isabs(options.log):
        raise EntryProblem("its --log is a path of this machine", "wrap it without that")
    if not options.lock or not os.path.isabs(options.lock):
        return options
    if repository is None:
        raise EntryProblem("it is not a project's entry in a Git repository", "wrap it without --portable")
    lock, top = Path(options.lock).resolve(), repository.resolve()
    if not lock.is_relative_to(top):
        raise EntryProblem("a portable entry needs a lock inside its repository", "give --lock one that is")
    command = entry.launcher or entry.endpoint
    if isinstance(command, Local) and command.cwd and not Path(command.cwd).resolve().is_relative_to(top):
        raise EntryProblem('its "cwd" is outside the repository, where the lock is not found', "remove that")
    relative = lock.relative_to(top).as_posix()
    if options.lock.endswith(("/", os.sep)):
        relative += "/"
    return options._replace(lock=relative)


def _change(name: str, line: int, old: object, new: object, format: Format) -> EntryChange:
    # The file's own lines are never shown: any of them may hold a secret that nothing marks as one.
    before, after = _address_in(old, format), _address_in(new, format)
    return EntryChange(name, line, _shown(before), _shown(after), remote=isinstance(before, Remote))


def _address_in(fields: object, format: Format) -> Endpoint | None:
    assert isinstance(fields, dict)  # Nothing else is ever changed.
    return shapes.command_of(fields, format) or shapes.as_written(fields, format)


def _shown(endpoint: Endpoint | None) -> Escaped:
    if not endpoint:
        return BLANK
    return show(endpoint)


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
