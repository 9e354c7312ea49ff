"""`facevalue proxy`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import click

from facevalue._cli.options import FILE, WithCommand, connection_options, headers_from, is_url
from facevalue._core.approval import Approval
from facevalue._core.endpoint import Endpoint, Local, Remote, default_name
from facevalue._core.policy import Policy
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.journal import Journal, say
from facevalue._system.environment import is_strict
from facevalue._system.process import CannotStart


@click.command(cls=WithCommand)
@click.option(
    "--strict", is_flag=True, help="Refuse a listing that has an error, and calls that depend on it."
)
@click.option("--withhold", is_flag=True, help="As --strict, but leave out only the offending items.")
@click.option(
    "--content", is_flag=True, help="Also check results, errors, prompts, sampling and elicitation."
)
@click.option("--lock", type=FILE, metavar="FILE", help="Hold the server to what this lock approves.")
@click.option("--name", help="The server's name, in the lock and in the log.")
@click.option("--log", type=FILE, metavar="FILE", help="Also append findings to this file, as JSON Lines.")
@click.option("--url", help="A remote server, in place of COMMAND.")
@connection_options
@click.pass_context
def proxy(
    ctx: click.Context,
    strict: bool,
    withhold: bool,
    content: bool,
    lock: Path | None,
    name: str | None,
    log: Path | None,
    url: str | None,
    header: tuple[str, ...],
    header_env: tuple[str, ...],
    transport: Literal["auto", "http", "sse"],
    max_size: int,
    command: tuple[str, ...],
) -> None:
    """Stand between a host and a server, and check what the host receives.

    Without --strict or --withhold, everything is forwarded and findings go to stderr.
    """
    if bool(command) == bool(url):
        raise click.UsageError("Give either -- COMMAND or --url URL.")
    if url and not is_url(url):
        raise click.UsageError("--url must begin with http:// or https://.")
    if command and (header or header_env):
        raise click.UsageError("Headers are for --url. A command gets the proxy's own environment.")
    if lock and name is None:
        raise click.UsageError("--lock needs --name, the name that the server was approved under.")
    endpoint: Endpoint = Local(command, tuple(os.environ.items()))
    if url:
        endpoint = Remote(url, headers_from(header, header_env)[0], transport)
    name = default_name(endpoint) if name is None else name
    policy = Policy(is_strict(strict or None), withhold, content)
    checkpoint = Checkpoint(policy, Journal(name, endpoint, lock, log), _approval_in(lock, name))
    if isinstance(endpoint, Remote):
        from facevalue._system import sdk

        sdk.prepare()
        from facevalue._proxy import remote

        ctx.exit(remote.run(endpoint, checkpoint, max_size))
    from facevalue._proxy import local

    try:
        local.run(endpoint, checkpoint, max_size)
    except CannotStart as error:
        say(f"the server is not running: {error}")
        ctx.exit(3)


def _approval_in(lock: Path | None, name: str) -> Callable[[], Approval | None]:
    if lock is None:
        return lambda: None
    from facevalue._lock.following import Follower

    return Follower(lock, name, say).current
