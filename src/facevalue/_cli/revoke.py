"""`facevalue revoke`."""

import os

import click

from facevalue._app.status import locks_holding
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief, counted, reveal
from facevalue._cli.options import DEFAULT_LOCK, LOCK
from facevalue._store.lock import editing, read_lock
from facevalue._store.shell import command_line


@click.command()
@click.argument("server")
@click.argument("items", metavar="[ITEM]...", nargs=-1)
@click.option(
    "--lock", type=LOCK, help=f"By default, {DEFAULT_LOCK}, or else the lock in use that has the server."
)
def revoke(server: str, items: tuple[str, ...], lock: str | None) -> None:
    """Take back the approval of a server, or of some of its items.

    An ITEM is a name or a URI. Write tool:NAME or prompt:NAME where two kinds share a name.
    """
    # Setup chooses the lock, so a person need not know which one has the server.
    in_use = locks_holding(server) if lock is None else []
    if lock is None:
        is_here = server in read_lock(DEFAULT_LOCK, missing_ok=True)
        lock = in_use[0] if in_use and not is_here else str(DEFAULT_LOCK)
    count = _take_out(server, items, lock)
    click.echo(f'Revoked {counted(count, "item")} of "{brief(server)}" in {reveal(lock)}.')
    for other in in_use:
        if other != os.path.realpath(lock):
            command = command_line(["facevalue", "revoke", server, *items, "--lock", other])
            click.echo(f"Another lock approves a server of that name too. To revoke that, run: {command}")


def _take_out(server: str, items: tuple[str, ...], lock: str) -> int:
    read_lock(lock)
    with editing(lock) as servers:
        if server not in servers:
            known = ", ".join(brief(name, 40) for name in sorted(servers)[:20]) or "none"
            raise FacevalueError(f'The lock has no server "{brief(server)}". Its servers: {known}.')
        forms = servers[server].forms
        before = len(forms)
        for item in dict.fromkeys(items):
            keys = [key for key in forms if item in (key[1], ":".join(key))]
            if not keys:
                raise FacevalueError(f'"{brief(item)}" is not approved for this server. Nothing was changed.')
            for key in keys:
                del forms[key]
        if not items:
            servers.pop(server).forms.clear()
    return before - len(forms)
