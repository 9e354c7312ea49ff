"""From what was typed to snapshots: the part that scan, review, approve and login share."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import click

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import brief, reveal
from facevalue._cli.options import AFTER_DASHES, connection_options, headers_from, is_url, together
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local, Remote, default_name
from facevalue._sources.folders import files_in
from facevalue._sources.listings import has_items, read_listings
from facevalue._store.files import decode, read_bounded, read_file
from facevalue._store.saved import is_saved

_CONFIG_KEYS = frozenset(["mcpServers", "servers", "mcp", "context_servers", "projects", "mcp_servers"])

remote_target_options = together(
    click.argument("targets", metavar="[TARGET]...", nargs=-1, type=click.Path(readable=False)),
    click.option("--name", help="Name a lone server, or pick one from a config."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask, even to run or contact what a config names."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=limits.SECONDS,
        metavar="S",
        help=f"Seconds allowed for each server.  [default: {limits.SECONDS:g}]",
    ),
    connection_options,
)
target_options = together(
    remote_target_options,
    click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="Pass this variable to COMMAND."),
)


@dataclass(frozen=True)
class Wanted:
    """The values of `target_options`."""

    targets: tuple[str, ...]
    name: str | None
    yes: bool
    timeout: float
    header: tuple[str, ...]
    header_env: tuple[str, ...]
    transport: Literal["auto", "http", "sse"]
    max_size: int
    env: tuple[str, ...] = ()
    command: tuple[str, ...] = ()


@dataclass(repr=False)
class Target:
    """A snapshot, which is still to be taken if there is an endpoint."""

    snapshot: Snapshot
    endpoint: Endpoint | None = None
    also_secret: tuple[str, ...] = ()
    from_config: bool = False
    is_failure: bool = False  # A file that could not be read, so we cannot say which servers it has.


def find_targets(wanted: Wanted) -> list[Target]:
    if wanted.targets and _is_a_command(wanted.targets[0]):
        raise click.UsageError(f'"{brief(wanted.targets[0])}" looks like a command. {AFTER_DASHES}')
    targets = [target for text in dict.fromkeys(wanted.targets) for target in _targets_of(text, wanted)]
    if wanted.command:
        local = Local(wanted.command, tuple(map(_variable, wanted.env)))
        targets.append(Target(Snapshot(default_name(local)), local))
    elif not wanted.targets:
        from facevalue._configs.discovery import discover

        targets = [target for path in discover() for target in _from_config(path, None)]
    if (wanted.header or wanted.header_env) and not any(map(is_url, wanted.targets)):
        raise click.UsageError("--header is sent only to a URL that you give. Add the URL.")
    return targets if wanted.name is None else _named(targets, wanted.name)


def _is_a_command(target: str) -> bool:
    if is_url(target):
        return False
    if target.endswith((".py", ".js", ".mjs", ".ts")):
        return True
    if os.path.lexists(target):
        return False
    import shutil

    return shutil.which(target) is not None


def _named(targets: list[Target], name: str) -> list[Target]:
    if len(targets) == 1 and not targets[0].from_config:
        targets[0].snapshot.name = name
        return targets
    picked = [target for target in targets if target.snapshot.name == name or target.is_failure]
    if not picked:
        known = ", ".join(brief(known, 40) for known in sorted({t.snapshot.name for t in targets})[:20])
        raise click.UsageError(f'No server is named "{brief(name)}". Those found: {known or "none"}.')
    return picked


def _variable(text: str) -> tuple[str, str]:
    name, given, value = text.partition("=")
    if not name or (not given and name not in os.environ):
        raise click.UsageError(f'--env "{brief(name)}" is not set. Set it, or write --env NAME=VALUE.')
    return name, value if given else os.environ[name]


def _targets_of(text: str, wanted: Wanted) -> Iterator[Target]:
    if is_url(text):
        headers, taken = headers_from(wanted.header, wanted.header_env)
        remote = Remote(text, headers, wanted.transport)
        yield Target(Snapshot(default_name(remote)), remote, taken)
    elif "://" in text and not os.path.exists(text):
        raise click.UsageError("A URL must begin with http:// or https://.")
    elif text != "-" and os.path.isdir(text):
        paths = list(files_in(Path(text)))
        if not paths:
            yield _failure(Path(text), "it is a folder with no listing or config in it")
        for path in paths:
            yield from from_file(path, wanted.max_size)
    else:
        yield from from_file(Path(text), wanted.max_size)


def from_file(path: Path, limit: int) -> Iterator[Target]:
    piped = str(path) == "-"
    try:
        text = decode(read_bounded(sys.stdin.buffer, limit) if piped else read_file(path, limit))
    except Unreadable as error:
        advice = ""
        if str(error) == limits.too_large(limit):
            advice = "; allow more with --max-size"
        elif str(path) == path.stem and not piped and not path.exists():
            advice = ", or pick a server from your configs with --name"
        yield _failure(path, f"{error}{advice}")
        return
    reading = read_listings(text, "stdin" if piped else path.stem)
    snapshots, first = reading.snapshots, reading.first_value
    entries: list[Target] = []
    # A file may be both, and must not be able to hide one part behind the other.
    if not snapshots or (
        isinstance(first, dict) and not is_saved(first) and _CONFIG_KEYS.intersection(first)
    ):
        entries = list(_from_config(path, text, reading.problem, quietly=bool(snapshots)))
    if entries and snapshots and isinstance(first, dict):
        # The config's part holds secrets, so it is not shown as metadata.
        for key in _CONFIG_KEYS:
            first.pop(key, None)
        snapshots = [snapshot for snapshot in snapshots if has_items(snapshot)]
    for snapshot in snapshots:
        snapshot.origin, snapshot.file = ("", None) if piped else (reveal(str(path)), str(path))
        yield Target(snapshot)
    yield from entries


def _from_config(
    path: Path, text: str | None, as_listing: str | None = None, quietly: bool = False
) -> Iterator[Target]:
    from facevalue._configs.discovery import short_path
    from facevalue._configs.reading import NotAConfig, read_config

    try:
        entries = read_config(path, text)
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
        project = f", project {brief(entry.project)}" if entry.project else ""
        snapshot = Snapshot(
            (entry.wrapped and entry.wrapped.name) or entry.name,
            reason=entry.problem,
            origin=f"{entry.host}, {reveal(short_path(path))}{project}",
            file=None if str(path) == "-" else str(path),
            proxy_locks=(str(entry.wrapped.lock),) if entry.wrapped and entry.wrapped.lock else (),
            line_of=lambda _result, _path, line=entry.line: line,  # type: ignore[misc]
        )
        if entry.disabled or entry.built_in:
            why = "it is switched off in its config" if entry.disabled else "it is built into its host"
            yield Target(replace(snapshot, reason=why, skipped=True), from_config=True)
        else:
            yield Target(snapshot, entry.endpoint, entry.expanded, from_config=True)


def _failure(path: Path, reason: str) -> Target:
    piped = str(path) == "-"
    snapshot = Snapshot("stdin" if piped else str(path), reason=reason, file=None if piped else str(path))
    return Target(snapshot, is_failure=True)
