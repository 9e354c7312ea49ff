"""From what a person named to the servers to check. Nothing here runs or contacts one."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from facevalue._base import limits
from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._base.reveal import brief, reveal
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local, Pairs, Remote, default_name, is_url
from facevalue._sources.folders import files_in
from facevalue._sources.listings import has_items, read_listings
from facevalue._store.files import decode, read_bounded, read_file
from facevalue._store.saved import is_saved

if TYPE_CHECKING:
    from facevalue._configs.entry import Entry

_CONFIG_KEYS = frozenset(["mcpServers", "servers", "mcp", "context_servers", "projects", "mcp_servers"])


@dataclass(frozen=True, repr=False)
class Wanted:
    """What to check, and how. With no target and no command, it is every config of this user and project."""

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


@dataclass(repr=False, eq=False)
class Target:
    """One server. If it has an endpoint, its snapshot is empty until the server is listed."""

    snapshot: Snapshot
    endpoint: Endpoint | None = None
    also_secret: tuple[str, ...] = ()
    entry: "Entry | None" = field(default=None, kw_only=True)
    # A file that could not be read, so we cannot say which servers it has.
    is_failure: bool = field(default=False, kw_only=True)

    @property
    def from_config(self) -> bool:
        """Whether a config names it, as against the person who is asking."""
        return self.entry is not None


def find_targets(wanted: Wanted) -> list[Target]:
    """Every server that `wanted` names. A file that cannot be read is a target with a reason."""
    targets = [target for text in dict.fromkeys(wanted.targets) for target in _targets_of(text, wanted)]
    if wanted.command:
        local = Local(wanted.command, wanted.env)
        targets.append(Target(Snapshot(default_name(local)), local))
    elif not wanted.targets:
        from facevalue._configs.discovery import discover

        targets = [target for path in discover() for target in _from_config(path, None, wanted.env)]
    return targets if wanted.name is None else _named(targets, wanted.name)


def _named(targets: list[Target], name: str) -> list[Target]:
    if len(targets) == 1 and not targets[0].from_config:
        targets[0].snapshot.name = name
        return targets
    picked = [target for target in targets if target.snapshot.name == name or target.is_failure]
    if not picked:
        known = ", ".join(brief(known, 40) for known in sorted({t.snapshot.name for t in targets})[:20])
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
        text = decode(read_bounded(sys.stdin.buffer, limit) if piped else read_file(path, limit))
    except Unreadable as error:
        advice = ""
        if str(error) == limits.too_large(limit):
            advice = "; allow more with --max-size"
        elif str(path) == path.stem and not piped and not path.exists():
            advice = ", or pick a server from your configs with --name"
        return [_failure(path, f"{error}{advice}")]
    reading = read_listings(text, "stdin" if piped else path.stem)
    snapshots, first = reading.snapshots, reading.first_value
    entries: list[Target] = []
    # A file may be both, and must not be able to hide one part behind the other.
    if not snapshots or (
        isinstance(first, dict) and not is_saved(first) and _CONFIG_KEYS.intersection(first)
    ):
        entries = list(_from_config(path, text, env, reading.problem, quietly=bool(snapshots)))
    if entries and snapshots and isinstance(first, dict):
        # The config's part holds secrets, so it is not shown as metadata.
        for key in _CONFIG_KEYS:
            first.pop(key, None)
        snapshots = [snapshot for snapshot in snapshots if has_items(snapshot)]
    for snapshot in snapshots:
        snapshot.origin, snapshot.file = ("", None) if piped else (reveal(str(path)), str(path))
    return [*map(Target, snapshots), *entries]


def _from_config(
    path: Path, text: str | None, env: Pairs, as_listing: str | None = None, quietly: bool = False
) -> Iterator[Target]:
    from facevalue._configs.discovery import Machine
    from facevalue._configs.reading import NotAConfig, read_config

    machine = Machine.current()
    try:
        entries = read_config(path, text, machine=replace(machine, environ={**machine.environ, **dict(env)}))
    except NotAConfig:
        if not quietly:
            yield _failure(path, as_listing or "it names no servers")
        return
    except Unreadable as error:
        # Neither reader could follow it, so give the words of the one that it was meant for.
        is_listing = text and '"tools"' in text and not any(f'"{key}"' in text for key in _CONFIG_KEYS)
        yield _failure(path, as_listing if as_listing and is_listing else str(error))
        return
    if not entries and text is not None and not quietly:
        yield _failure(path, "it is a config with no servers in it")
    for entry in entries:
        yield target_of(entry, env)


def target_of(entry: "Entry", env: Pairs = ()) -> Target:
    """The target for one entry of a config. `env` is added to the variables of its command."""
    from facevalue._configs.discovery import short_path

    project = f", project {brief(entry.project)}" if entry.project else ""
    snapshot = Snapshot(
        (entry.wrapped and entry.wrapped.name) or entry.name,
        reason=entry.problem,
        origin=f"{entry.host}, {reveal(short_path(entry.path))}{project}",
        file=None if str(entry.path) == "-" else str(entry.path),
        proxy_locks=(str(entry.wrapped.lock),) if entry.wrapped and entry.wrapped.lock else (),
        line_of=lambda _result, _path: entry.line,
    )
    if entry.disabled or entry.built_in:
        why = "it is switched off in its config" if entry.disabled else "it is built into its host"
        return Target(replace(snapshot, reason=why, skipped=True), entry=entry)
    endpoint = entry.endpoint
    if isinstance(endpoint, Local):
        endpoint = endpoint._replace(env=tuple(dict(endpoint.env + env).items()))
    return Target(snapshot, endpoint, entry.expanded, entry=entry)


def _failure(path: Path, reason: str) -> Target:
    piped = str(path) == "-"
    snapshot = Snapshot("stdin" if piped else str(path), reason=reason, file=None if piped else str(path))
    return Target(snapshot, is_failure=True)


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
        first: dict[str, Snapshot] = {}
        # One that the person typed needs no consent, so it is the one to keep.
        for target in sorted(group, key=lambda target: target.from_config):
            kept = first.setdefault(target.snapshot.name, target.snapshot)
            if kept is not target.snapshot:
                kept.origin = "; ".join(filter(None, [kept.origin, target.snapshot.origin]))
                kept.proxy_locks += target.snapshot.proxy_locks
                repeats.add(target)
    return [target for target in targets if target not in repeats]
