"""`facevalue login`."""

from typing import Any

import click

from facevalue._app.targets import find_targets
from facevalue._base.reveal import brief
from facevalue._cli.targets import remote_target_options, wanted_from
from facevalue._cli.visiting import visit
from facevalue._protocol.endpoint import Remote


@click.command()
@remote_target_options
@click.pass_context
def login(ctx: click.Context, /, **options: Any) -> None:
    """Log in to a remote server with OAuth, in your browser.

    A TARGET is a URL or a host's config. The tokens then serve scan, review, approve and proxy.
    """
    wanted = wanted_from(options)
    targets = [target for target in find_targets(wanted) if isinstance(target.endpoint, Remote)]
    if not targets:
        raise click.UsageError("Give the URL of a remote server, or a config that has one.")
    snapshots = visit(targets, wanted, thorough=False, login=True)
    for snapshot in snapshots:
        click.echo(f"{brief(snapshot.name)}: {snapshot.reason or 'ready'}.")
    ctx.exit(3 if any(snapshot.reason for snapshot in snapshots) else 0)
