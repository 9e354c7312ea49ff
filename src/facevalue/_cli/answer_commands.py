"""The commands that record a person's answer, or take it back."""

from typing import Any

import click

from facevalue._app.commands import (
    answer_by_name,
    approve_targets,
    check_targets,
    give_trust,
    queue,
    take_back,
)
from facevalue._app.commands.check_targets import DEFAULT_LOCK
from facevalue._app.targets import Wanted
from facevalue._base.reveal import brief
from facevalue._cli.arguments import (
    LOCK,
    WithCommand,
    refused_option,
    remote_target_options,
    target_options,
    wanted_from,
)
from facevalue._cli.consent import visit
from facevalue._cli.prompts import Terminal


@click.command(cls=WithCommand)
@click.option("--lock", type=LOCK, help=f"A file, or a folder.  [default: {DEFAULT_LOCK}]")
@click.option("--browser", is_flag=True, help="Read and answer on a local page.")
@click.option("--full", is_flag=True, help="Show every copy of what repeats.")
@click.option("--accept-findings", is_flag=True, help="Approve items even though they have errors.")
@click.option(
    "--keep", is_flag=True, help="Keep the older versions of changed items, and removed items, too."
)
@click.option(
    "--pin-resources/--no-pin-resources",
    default=None,
    help="Ask about each of the server's resources, however many; or let them pass without approval.",
)
@refused_option
@target_options
@click.pass_context
def approve(ctx: click.Context, /, lock: str | None, **options: Any) -> None:
    """Answer what waits: new or changed servers, skills and instruction files.

    With a TARGET, --instructions or --lock, it reviews those instead, and records what you approve in a lock
    that a team can share. It takes the same TARGETs as scan.
    """
    wanted = wanted_from(options, lock)
    person = Terminal(
        wanted,
        browser=options["browser"],
        full=options["full"],
        accept_findings=options["accept_findings"],
        keep=options["keep"],
    )
    names_something = wanted.targets or wanted.command or wanted.instructions is not None or lock
    if options["refused"] or not names_something:
        ctx.exit(queue.approve(wanted, person, options["pin_resources"]))
    ctx.exit(approve_targets.approve(wanted, person, options["pin_resources"]))


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--server", "servers", metavar="NAME", multiple=True, help="Trust this server.")
@click.option("--undo", is_flag=True, help="Take the trust back.")
def trust(paths: tuple[str, ...], servers: tuple[str, ...], undo: bool) -> None:
    """Accept whatever a source says from now on, so long as it hides nothing.

    A PATH is a file, a skill, a plugin or its name, or a folder with the repositories below it.
    To trust a repository also accepts what its authors approved in its facevalue.lock. A server that is
    behind the proxy stays there. Any other is left unchecked. With no argument, lists what you trust.
    """
    for line in give_trust.trust(paths, servers, undo=undo):
        click.echo(line)


_items_argument = click.argument("items", metavar="[ITEM]...", nargs=-1)
_lock_in_use = click.option(
    "--lock", type=LOCK, help=f"By default, {DEFAULT_LOCK}, or else the lock in use that has the server."
)


@click.command()
@click.argument("server", metavar="NAME")
@_items_argument
@_lock_in_use
@click.option("--reason", default="", help="Why, for whoever reads the lock.")
def reject(server: str, items: tuple[str, ...], lock: str | None, reason: str) -> None:
    """Leave a server, or some of its items, out for good, and stop asking.

    An ITEM is a name or a URI. Write tool:NAME or prompt:NAME where two kinds share a name.
    `revoke` takes a rejection back.
    """
    for line in answer_by_name.reject(server, items, lock, reason, Terminal(Wanted())):
        click.echo(line)


@click.command()
@click.argument("server", metavar="NAME|PATH")
@_items_argument
@_lock_in_use
def revoke(server: str, items: tuple[str, ...], lock: str | None) -> None:
    """Take back the approval or rejection of a server or of some of its items, or the approval of a file.

    An ITEM is a name or a URI. Write tool:NAME or prompt:NAME where two kinds share a name.
    """
    for line in take_back.revoke(server, items, lock):
        click.echo(line)


@click.command()
@remote_target_options
@click.pass_context
def login(ctx: click.Context, /, **options: Any) -> None:
    """Log in to a remote server with OAuth, in your browser.

    A TARGET is a URL or a host's config. The tokens then serve scan, review, approve and proxy.
    """
    wanted = wanted_from(options)
    snapshots, code = check_targets.login(
        wanted, lambda targets: visit(targets, wanted, thorough=False, login=True)
    )
    for snapshot in snapshots:
        click.echo(f"{brief(snapshot.name)}: {snapshot.reason or 'ready'}.")
    ctx.exit(code)
