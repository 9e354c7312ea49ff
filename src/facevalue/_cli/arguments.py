"""The arguments and options that several commands share."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from facevalue._app.targets import Wanted
from facevalue._base import limits
from facevalue._base.reveal import brief, reveal
from facevalue._policy.options import AFTER_DASHES, headers_from
from facevalue._protocol.endpoint import SCRIPT_SUFFIXES, is_url
from facevalue._store.shell import find_program

_Command = TypeVar("_Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False)
# A string, since a Path would drop the final "/" that asks for a folder.
LOCK = click.Path(readable=False)
# One of these after `--` was more likely meant for us than for the server.
_EASILY_MISPLACED = ("--lock", "--format", "--html", "--save", "--accept-findings")


class WithCommand(click.Command):
    """Gives the words after `--` as `command`, and those after --instructions as `instruction_paths`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_args = list(args)  # A copy, because click empties the list that it parses.
        command: tuple[str, ...] = ()
        if "--" in args:
            dashes = args.index("--")
            own_args = args[:dashes]
            command = tuple(args[dashes + 1 :])
            if not command and not ctx.resilient_parsing:
                raise click.UsageError("Give the server's command after --.", ctx)
        try:
            rest = super().parse_args(ctx, own_args)
        except click.UsageError as error:
            if command or "extra argument" not in error.message:
                raise
            # The words are not repeated, since a command may hold a secret.
            raise click.UsageError(AFTER_DASHES, ctx) from None
        ours = {flag for parameter in self.params for flag in parameter.opts}
        for flag in ours.intersection(command, _EASILY_MISPLACED):
            click.echo(
                f"Note: {reveal(flag)} goes to the server. Put facevalue's own options before --.", err=True
            )
        ctx.params["command"] = command
        if ctx.params.get("instructions"):
            self._take_paths_from_targets(ctx, args)
        return rest

    def _take_paths_from_targets(self, ctx: click.Context, args: list[str]) -> None:
        """The arguments before --instructions are targets, and those after it are its paths.

        click gives them all as `targets`. So the words before the flag are parsed again, to count those.
        """
        before_flag = self.make_context(None, args[: args.index("--instructions")], resilient_parsing=True)
        count = len(before_flag.params["targets"] or ())
        arguments = ctx.params["targets"]
        ctx.params["targets"] = arguments[:count]
        ctx.params["instruction_paths"] = arguments[count:]

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND [ARG]...]"]


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Several click options as one decorator."""

    def apply(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _in_bytes(_ctx: click.Context, _option: click.Parameter, mib: float) -> int:
    if math.isnan(mib):
        raise click.BadParameter("give a number.")
    return math.ceil(mib * limits.MIB)


connection_options = together(
    click.option(
        "--header",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="Send this header to a URL. ${VAR} in it is read from the environment.",
    ),
    click.option(
        "--header-env",
        multiple=True,
        metavar="'NAME: {VAR}'",
        help="The same, written so that no shell or host expands it first.",
    ),
    click.option(
        "--transport",
        type=click.Choice(["auto", "http", "sse"]),
        default="auto",
        help="For a URL: Streamable HTTP, legacy SSE, or whichever it speaks.",
    ),
    click.option(
        "--max-size",
        type=click.FloatRange(0, 4096, min_open=True),
        default=limits.MESSAGE_BYTES // limits.MIB,
        metavar="MIB",
        show_default=True,
        callback=_in_bytes,
        help="The largest message or saved listing to read.",
    ),
)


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
    click.option(
        "--env", multiple=True, metavar="NAME[=VALUE]", help="Pass this variable to each command that is run."
    ),
    click.option(
        "--instructions",
        is_flag=True,
        help="Take the skills and instruction files at the PATHs that follow, or all that hosts load.",
    ),
)


def wanted_from(options: Mapping[str, Any], lock: str | None = None) -> Wanted:
    """What the values of `target_options` or `remote_target_options` ask for."""
    targets = options["targets"]
    if options.get("refused") and (targets or options["command"]):
        raise click.UsageError("--refused takes no TARGET or COMMAND. Pick a server with --name.")
    if targets and _is_a_command(targets[0]):
        raise click.UsageError(f'"{brief(targets[0])}" looks like a command. {AFTER_DASHES}')
    if (options["header"] or options["header_env"]) and not any(map(is_url, targets)):
        raise click.UsageError("--header is sent only to a URL that you give. Add the URL.")
    headers, header_secrets = headers_from(options["header"], options["header_env"], os.environ)
    return Wanted(
        targets=targets,
        command=options.get("command", ()),
        env=tuple(map(_variable, options.get("env", ()))),
        instructions=options.get("instruction_paths"),
        lock=lock,
        headers=headers,
        header_secrets=header_secrets,
        name=options["name"],
        transport=options["transport"],
        timeout=options["timeout"],
        max_size=options["max_size"],
        yes=options["yes"],
    )


def _is_a_command(target: str) -> bool:
    if is_url(target):
        return False
    if target.endswith(SCRIPT_SUFFIXES):
        return True
    if os.path.lexists(target):
        return False
    return find_program(target) is not None


def _variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if name and has_value:
        return name, value
    if name and name in os.environ:
        return name, os.environ[name]
    raise click.UsageError(f'--env "{brief(name)}" is not set. Set it, or write --env NAME=VALUE.')


refused_option = click.option(
    "--refused", is_flag=True, help="Take what waits for you in the proxies, for every lock or for --lock."
)
