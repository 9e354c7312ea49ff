"""From what a person named to the servers to check. Nothing here runs or contacts one."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import FacevalueError, TooLarge, Unreadable
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local, Pairs, Remote, default_name, is_url
from facevalue._protocol.kinds import is_document, kinds_in
from facevalue._sources.listings import files_in, read_listings
from facevalue._store.files import decode, read_bounded, read_file
from facevalue._store.saved import is_saved

if TYPE_CHECKING:
    from facevalue._hosts.machine import Machine
    from facevalue._hosts.reading.entry import Entry


@dataclass(frozen=True, repr=False)
class Wanted:
    """What to check, and how. If it names nothing, it is every config of this user and project."""

    targets: tuple[str, ...] = ()  # Files, folders, URLs, or "-" for standard input.
    command: tuple[str, ...] = ()
    name: str | None = None
    env: Pairs = ()  # For the command, and for those in configs.
    headers: Pairs = ()  # For the URLs among the targets.
    header_secrets: tuple[str, ...] = ()  # The parts of the headers that came from variables.
    transport: Literal["auto", "http", "sse"] = "auto"
    timeout: float = limits.SECONDS
    max_size: int = limits.MESSAGE_BYTES
    yes: bool = False
    # The paths of skills and instruction files. With none, those that hosts load; with `None`, no file.
    instructions: tuple[str, ...] | None = None
    lock: str | None = None  # The instruction files that it pins are looked for too.


@dataclass(repr=False, eq=False)
class Target:
    """One server. If it has an endpoint, its snapshot is empty until the server is listed."""

    snapshot: Snapshot
    endpoint: Endpoint | None = None
    also_secret: tuple[str, ...] = ()
    entry: "Entry | None" = field(default=None, kw_only=True)
    # A file that could not be read, so we cannot say which servers it has.
    is_failure: bool = field(default=False, kw_only=True)
    is_named_after_file: bool = field(default=False, kw_only=True)

    def update(self, **fields: Any) -> None:
        """Replace the snapshot by one that has these fields."""
        self.snapshot = replace(self.snapshot, **fields)

    @property
    def from_config(self) -> bool:
        """Whether a config names it, as against the person who is asking."""
        return self.entry is not None


def find_targets(wanted: Wanted, *, to_approve: bool = False) -> list[Target]:
    """Every server that `wanted` names. A file that cannot be read is a target with a reason."""
    targets = [target for text in dict.fromkeys(wanted.targets) for target in _targets_of(text, wanted)]
    _tell_files_apart(targets)
    if wanted.command:
        local = Local(wanted.command, wanted.env)
        targets.append(Target(Snapshot(default_name(local)), local))
    elif not wanted.targets and wanted.instructions is None:
        targets = list(_discovered(wanted.env))
    if wanted.lock and any(target.from_config for target in targets):
        targets = _as_in_lock(targets, wanted, wanted.lock, to_approve)
    if wanted.instructions is not None:
        from facevalue._app.files.snapshots import approvals_for, instruction_snapshots

        servers = approvals_for(wanted.lock, missing_ok=True) if wanted.lock else None
        targets += map(Target, instruction_snapshots(wanted.instructions, servers))
    if wanted.name is None:
        return targets
    if len(targets) == 1 and not targets[0].from_config and wanted.instructions is None:
        targets[0].update(name=wanted.name)
        return targets
    return _named(targets, wanted.name)


def _as_in_lock(targets: list[Target], wanted: Wanted, lock: str, to_approve: bool) -> list[Target]:
    """Give each entry's target the name that its approval has in the lock, or is about to have."""
    from facevalue._hosts.editing.namesakes import Names
    from facevalue._hosts.reading.configs import survey
    from facevalue._store.lock import read_lock

    entries = [target.entry for target in targets if target.entry]
    held = read_lock(lock, missing_ok=True)
    names = Names(lock, held, [*entries, *survey(()).entries])
    renamed = []
    for target in targets:
        # A wrapped entry's proxy goes by the name that it was given.
        entry = target.entry
        if entry and not entry.wrapped and not target.snapshot.skipped:
            name = names.choose(entry)
            # A check against another person's lock must not call a server new for being named otherwise here.
            if not to_approve and name not in held:
                name = entry.lock_name
            target = target_of(entry, wanted.env, name=name)
        renamed.append(target)
    if to_approve:
        names.save()
    return renamed


def _tell_files_apart(targets: list[Target]) -> None:
    """Servers that share a name share an approval, so files of one name are named by their paths."""
    alike: dict[str, list[tuple[Target, Path]]] = {}
    for target in targets:
        if target.is_named_after_file and target.snapshot.file:
            alike.setdefault(target.snapshot.name, []).append(
                (target, Path(os.path.abspath(target.snapshot.file)))
            )
    for group in alike.values():
        files = {file for _, file in group}
        if len(files) == 1:
            continue
        # Compare whole names and not characters, to get the folders that all these paths begin with.
        top = os.path.commonprefix([file.parent.parts for file in files])  # noqa: RUF071
        has_one_suffix = len({file.suffix for file in files}) == 1
        for target, file in group:
            rest = Path(*file.parts[len(top) :])
            if has_one_suffix:
                rest = rest.with_suffix("")
            target.update(name=rest.as_posix())


def is_named(wanted: str | None, name: str) -> bool:
    """Whether `--name` picks this name in a lock. A person knows `db@shop` as `db`."""
    return wanted is None or name == wanted or name.startswith(f"{wanted}@")


def _named(targets: list[Target], name: str) -> list[Target]:
    picked = [target for target in targets if target.is_failure or is_named(name, target.snapshot.name)]
    if not picked:
        names = sorted({target.snapshot.name for target in targets})
        known = Escaped(", ".join(brief(each, 40) for each in names[:20]))
        raise FacevalueError(f'No server is named "{brief(name)}". Those found: {known or "none"}.')
    return picked


def _targets_of(text: str, wanted: Wanted) -> Iterator[Target]:
    if is_url(text):
        remote = Remote(text, wanted.headers, wanted.transport)
        yield Target(Snapshot(default_name(remote)), remote, wanted.header_secrets)
    elif "://" in text and not os.path.exists(text):
        raise FacevalueError("A URL must begin with http:// or https://.")
    elif text != "-" and os.path.isdir(text):
        paths = list(files_in(Path(text)))
        if not paths:
            yield _failure(Path(text), "it is a folder with no listing or config in it")
        for path in paths:
            yield from targets_in(path, wanted.max_size, wanted.env)
    else:
        yield from targets_in(Path(text), wanted.max_size, wanted.env)


def targets_in(path: Path, limit: int = limits.MESSAGE_BYTES, env: Pairs = ()) -> list[Target]:
    """The servers in one file, which may be a listing, a config or both."""
    piped = str(path) == "-"
    try:
        if piped:
            text = decode(read_bounded(sys.stdin.buffer, limit))
        else:
            text = decode(read_file(path, limit))
    except Unreadable as error:
        advice = Escaped("")
        if isinstance(error, TooLarge):
            advice = Escaped("; allow more with --max-size")
        elif str(path) == path.stem and not piped and not path.exists():
            # A bare word, with no folder or suffix, may have been meant as a server's name.
            advice = Escaped(", or pick a server from your configs with --name")
        return [_failure(path, f"{error}{advice}")]
    return _targets_in_text(path, text, env)


def _targets_in_text(path: Path, text: str, env: Pairs) -> list[Target]:
    piped = str(path) == "-"
    is_markdown = is_document(path.name)
    snapshots, may_be_config, problem = classify(text)
    targets = [Target(snapshot, is_named_after_file=not snapshot.name) for snapshot in snapshots]
    for target in targets:
        target.update(name=target.snapshot.name or ("stdin" if piped else path.stem))
        if not piped:
            target.update(origin=reveal(str(path)), file=str(path))
    if is_markdown and not snapshots:
        problem = f"{problem}. If it is a skill or an instruction file, put --instructions before it"
    if not may_be_config:
        return targets or [_failure(path, str(problem))]
    from facevalue._hosts.reading.configs import NotAConfig, read_config

    try:
        entries = read_config(path, text, machine=_machine(env))
    except NotAConfig:
        return targets or [_failure(path, problem or "it names no servers")]
    except Unreadable as error:
        if targets and not any(map(has_items, snapshots)):
            return targets  # An empty listing with no sign of a server.
        # Neither reader could follow it, so give the words of the one that it was meant for.
        is_meant_as_listing = is_markdown or ('"tools"' in text and '"command"' not in text)
        if problem and is_meant_as_listing:
            return [*targets, _failure(path, problem)]
        return [*targets, _failure(path, str(error))]
    if entries:
        listings = [target for target in targets if has_items(target.snapshot)]
        return [*listings, *(target_of(entry, env) for entry in entries)]
    return targets or [_failure(path, "it is a config with no servers in it")]


def _discovered(env: Pairs) -> Iterator[Target]:
    from facevalue._hosts.reading.configs import survey

    found = survey(machine=_machine(env))
    yield from (target_of(entry, env) for entry in found.entries)
    yield from (_failure(path, str(error)) for path, error in found.unread)


def _machine(env: Pairs) -> "Machine":
    """A config's placeholders see the variables that were given, too."""
    from facevalue._hosts.machine import Machine

    machine = Machine.current()
    return replace(machine, environ={**machine.environ, **dict(env)})


def target_of(entry: "Entry", env: Pairs = (), *, name: str | None = None) -> Target:
    """The target for one entry of a config. `env` is added to the variables of its command.

    `name` is its name in a lock, if that is not the one that the entry gives.
    """
    from facevalue._hosts.machine import short_path

    snapshot = Snapshot(name or entry.lock_name, line_of=lambda _result, _path: entry.line)
    origin = Escaped(f"{reveal(entry.host)}, {reveal(short_path(entry.path))}")
    if entry.project:
        origin = f"{origin}, project {brief(entry.project)}"
    snapshot = replace(snapshot, origin=origin)
    if str(entry.path) != "-":
        snapshot = replace(snapshot, file=str(entry.path))
    if entry.wrapped and entry.wrapped.lock:
        snapshot = replace(snapshot, proxy_locks=(entry.wrapped.lock,))
    if entry.disabled or entry.built_in:
        why = Escaped("it is switched off in its config" if entry.disabled else "it is built into its host")
        return Target(replace(snapshot, reason=why, skipped=True), entry=entry)
    if entry.problem:
        snapshot = replace(snapshot, reason=Escaped(f"{entry.problem}"))
    endpoint = entry.endpoint
    if isinstance(endpoint, Local):
        endpoint = endpoint._replace(env=tuple(dict(endpoint.env + env).items()))
    elif isinstance(endpoint, Remote):
        from facevalue._transport.accounts import owner_of

        if entry.wrapped:
            owner = owner_of(entry.wrapped.name, entry.wrapped.lock)
        else:
            owner = owner_of(snapshot.name, lock=None)
        endpoint = endpoint._replace(owner=owner)
    return Target(snapshot, endpoint, entry.expanded, entry=entry)


def _failure(path: Path, reason: Escaped) -> Target:
    if str(path) == "-":
        return Target(Snapshot("stdin", reason=reason), is_failure=True)
    return Target(Snapshot(str(path), reason=reason, file=str(path)), is_failure=True)


def by_endpoint(targets: list[Target]) -> dict[Endpoint, list[Target]]:
    """The targets that are still to be listed, grouped so that each server is reached once."""
    groups: dict[Endpoint, list[Target]] = {}
    for target in targets:
        endpoint = target.endpoint
        if endpoint is None or target.snapshot.reason:
            continue
        if isinstance(endpoint, Local):
            env = tuple(sorted(dict(endpoint.env).items()))
            endpoint = endpoint._replace(env=env, cwd=os.path.abspath(endpoint.cwd or "."))
        else:
            endpoint = endpoint._replace(headers=tuple(sorted(endpoint.headers)))
        groups.setdefault(endpoint, []).append(target)
    return groups


def without_repeats(targets: list[Target]) -> list[Target]:
    """Entries with one name and one endpoint become one target, which names all their configs."""
    repeats: set[Target] = set()
    for group in by_endpoint(targets).values():
        first: dict[str, Target] = {}
        # One that the person typed needs no consent, so it is the one to keep.
        for target in sorted(group, key=lambda target: target.from_config):
            kept = first.setdefault(target.snapshot.name, target)
            if kept is not target:
                kept.update(
                    origin="; ".join(filter(None, [kept.snapshot.origin, target.snapshot.origin])),
                    proxy_locks=kept.snapshot.proxy_locks + target.snapshot.proxy_locks,
                )
                repeats.add(target)
    return [target for target in targets if target not in repeats]


class Contents(NamedTuple):
    """A file may be both a listing and a config, and cannot hide one part behind the other."""

    snapshots: list[Snapshot]
    # A config need not be JSON, and some have an empty "tools" of their own.
    may_be_config: bool = False
    problem: Escaped | None = None  # Why it holds no listing.


def classify(text: str) -> Contents:
    """Read the listings in a file. A server that the file does not name has the name ""."""
    snapshots, first, problem = read_listings(text)
    if is_saved(first):
        return Contents(snapshots, problem=problem)
    # No host has its servers under a listing's key, and the hosts take long to load.
    if isinstance(first, dict) and not all(kinds_in({key: part}) for key, part in first.items()):
        from facevalue._hosts.reading.shapes import server_keys

        keys = server_keys(first)
        if keys:
            for key in keys:
                del first[key]  # The config's part holds secrets, so it is not shown as metadata.
            return Contents(list(filter(has_items, snapshots)), may_be_config=True, problem=problem)
        if set(first) == {"version", "servers"} and type(first["servers"]) is dict:
            return Contents([], problem="it is a lock, which holds no server to check; give it with --lock")
    return Contents(snapshots, may_be_config=not any(map(has_items, snapshots)), problem=problem)


def has_items(snapshot: Snapshot) -> bool:
    """More than the empty lists and lists of names that some configs have under a listing's keys."""
    lists = (part for result in snapshot.results for key, part in result.items() if kinds_in({key: part}))
    return any(isinstance(item, dict) for part in lists if isinstance(part, list) for item in part)
