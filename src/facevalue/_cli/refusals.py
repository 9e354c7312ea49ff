"""`--refused`, which `review` and `approve` share."""

import os
from collections import defaultdict

import click

from facevalue._app.targets import Wanted
from facevalue._base.reveal import brief, reveal
from facevalue._policy.snapshot import Snapshot
from facevalue._store import waiting
from facevalue._store.lock import find_lock

refused_option = click.option(
    "--refused", is_flag=True, help="Take what waits for you in the proxies, for every lock or for --lock."
)


def waiting_by_lock(wanted: Wanted, lock: str | None) -> dict[str | None, list[Snapshot]]:
    """What the proxies kept, by the lock that each reads. `lock` and `wanted.name` narrow it down."""
    if wanted.targets or wanted.command:
        raise click.UsageError("--refused takes no TARGET or COMMAND. Pick a server with --name.")
    records = waiting.records()
    only = lock and os.path.realpath(find_lock(lock))
    found: dict[str | None, list[Snapshot]] = defaultdict(list)
    for record in records:
        if wanted.name not in (None, record.name) or only not in (None, record.lock):
            continue
        if record.lock and not os.path.exists(record.lock) and not only:
            name = brief(record.name, 60)
            click.echo(f'Passed over "{name}": its lock {reveal(record.lock)} is gone.', err=True)
            waiting.forget(record.name, record.lock)
            continue
        record.snapshot.origin = "as its proxy received it"
        found[record.lock].append(record.snapshot)
    if not found and records and (lock or wanted.name):
        click.echo("Nothing waits for this --name and --lock. Leave them out to see what does.", err=True)
    elif not found:
        click.echo("Nothing waits: no proxy has kept anything for you.", err=True)
    return found
