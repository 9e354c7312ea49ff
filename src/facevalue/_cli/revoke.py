"""`facevalue revoke`."""

import click

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief, counted, reveal
from facevalue._cli.options import DEFAULT_LOCK, LOCK
from facevalue._store.lock import editing, read_lock


@click.command()
@click.argument("server")
@click.argument("items", metavar="[ITEM]...", nargs=-1)
@click.option("--lock", type=LOCK, default=str(DEFAULT_LOCK), show_default=True)
def revoke(server: str, items: tuple[str, ...], lock: str) -> None:
    """Take back the approval of a server, or of some of its items.

    An ITEM is a name or a URI. Write tool:NAME or prompt:NAME where two kinds share a name.
    """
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
    click.echo(f'Revoked {counted(before - len(forms), "item")} of "{brief(server)}" in {reveal(lock)}.')
