"""`facevalue proxy`."""

from typing import Any, Literal

import click

from facevalue._cli.options import WithCommand, connection_options, headers_from, is_url
from facevalue._cli.proxying import Flags
from facevalue._protocol.endpoint import Remote
from facevalue._proxy.journal import say
from facevalue._transport import sdk
from facevalue._transport.process import CannotStart


@click.command(cls=WithCommand)
@click.option(
    "--strict", is_flag=True, help="Refuse a listing that has an error, and calls that depend on it."
)
@click.option("--withhold", is_flag=True, help="As --strict, but leave out only the offending items.")
@click.option(
    "--content", is_flag=True, help="Also check results, errors, prompts, sampling and elicitation."
)
@click.option(
    "--lock",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Hold the server to what this lock approves.",
)
@click.option("--name", help="The server's name, in the lock and in the log.")
@click.option(
    "--log",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Also append findings to this file, as JSON Lines.",
)
@click.option("--url", help="A remote server, in place of COMMAND.")
@connection_options
@click.pass_context
def proxy(
    ctx: click.Context,
    /,
    url: str | None,
    header: tuple[str, ...],
    header_env: tuple[str, ...],
    transport: Literal["auto", "http", "sse"],
    max_size: int,
    command: tuple[str, ...],
    **flags: Any,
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
    if url:
        headers, from_variables = headers_from(header, header_env)
        endpoint, also_secret = Remote(url, headers, transport), set(from_variables)
        checkpoint = Flags(**flags).checkpoint(endpoint, also_secret)
        sdk.prepare()
        from facevalue._proxy import remote

        ctx.exit(remote.run(endpoint, checkpoint, max_size, also_secret))
    try:
        Flags(**flags).run(command, max_size)
    except CannotStart as error:
        say(f"the server is not running: {error}")
        ctx.exit(3)
