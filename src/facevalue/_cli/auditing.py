"""Targets in, audits out, and the ways that commands put out their reports."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import click

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import reveal
from facevalue._cli.options import DEFAULT_LOCK
from facevalue._cli.targets import Target, Wanted, find_targets, from_file
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Audit, Snapshot, note_collisions
from facevalue._store.files import write_atomically

refused_option = click.option("--refused", is_flag=True, help="Take what a proxy with this lock refused.")


def snapshots_of(wanted: Wanted, *, thorough: bool = False) -> list[Snapshot]:
    targets = find_targets(wanted)
    if not targets:
        click.echo(
            "No MCP server was found for this user or project. Give a file, a URL or -- COMMAND.", err=True
        )
    if not any(target.endpoint for target in targets):
        return [target.snapshot for target in targets]
    from facevalue._cli.visiting import visit

    return visit(targets, wanted, thorough=thorough)


def lock_for_refusals(given: Path | None) -> Path | None:
    """With no --lock, `review --refused` also finds what `approve --refused` would."""
    from facevalue._store import refused

    return (
        DEFAULT_LOCK if not given and not refused.kept_for(None) and refused.kept_for(DEFAULT_LOCK) else given
    )


def refused_snapshots(wanted: Wanted, lock: Path | None) -> list[Snapshot]:
    from facevalue._store import refused

    if wanted.targets or wanted.command:
        raise click.UsageError("--refused takes no TARGET or COMMAND. Pick a server with --name.")
    paths = refused.kept_for(lock) if wanted.name is None else [refused.path_of(wanted.name, lock)]
    targets: list[Target] = [t for p in paths if p.exists() for t in from_file(p, limits.LISTING_BYTES)]
    if not targets:
        others = "".join(f"\n  {command}" for command in refused.commands())
        advice = f"These are kept:{others}" if others else "No other is kept either."
        click.echo(f"No refusal is kept for this --name and --lock. {advice}", err=True)
    for target in targets:
        target.snapshot.origin = "as its proxy refused it"
    return [target.snapshot for target in targets]


def audits_of(snapshots: list[Snapshot], servers: Mapping[str, Approval] | None) -> list[Audit]:
    """With a lock, a server that is not in it has approved nothing."""
    audits = [Audit(s, None if servers is None else servers.get(s.name, Approval())) for s in snapshots]
    note_collisions(audits)
    return audits


def lock_at(path: Path | None) -> dict[str, Approval] | None:
    if path is None:
        return None
    from facevalue._store.lock import read_lock

    return read_lock(path)


def echo_lines(lines: Iterable[str]) -> None:
    rest = iter(lines)
    while some := list(islice(rest, 2000)):
        click.echo("\n".join(some))


def refuse_to_replace(path: Path, option: str, *, unless: bytes) -> None:
    """An option's value is easily mistaken for a target, and a config must not be lost that way."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if not re.search(unless, file.read(1 << 16)):
                    raise click.UsageError(
                        f"{option} names the file to write, and {reveal(str(path))} holds something else. "
                        "Choose another name, or remove that file."
                    )


def write_output(path: Path, text: str) -> None:
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise FacevalueError(
            f"{reveal(str(path))} could not be written ({error.strerror}). Check its folder."
        ) from None
