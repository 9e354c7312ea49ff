"""Options that several commands share."""

import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from facevalue._base import limits
from facevalue._base.reveal import brief
from facevalue._protocol.endpoint import PLACEHOLDER, Pairs
from facevalue._protocol.endpoint import is_url as is_url

_Command = TypeVar("_Command", bound=Callable[..., Any])

DEFAULT_LOCK = Path("facevalue.lock")
FILE = click.Path(path_type=Path, readable=False)
# A string, since a Path would drop the final "/" that asks for a folder.
LOCK = click.Path(readable=False)
AFTER_DASHES = "Put a server's command last, after two dashes, as in: -- python server.py"
_RARELY_A_SERVERS = ("--lock", "--format", "--html", "--save", "--accept-findings")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~\t]*)", re.ASCII)


class WithCommand(click.Command):
    """Gives the words after `--` as `command`, apart from the other arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        command = tuple(args[cut + 1 :])
        if cut < len(args) and not command and not ctx.resilient_parsing:
            raise click.UsageError("Give the server's command after --.", ctx)
        try:
            rest = super().parse_args(ctx, args[:cut])
        except click.UsageError as error:
            if command or "extra argument" not in error.message:
                raise
            # The words are not repeated, since a command may hold a secret.
            raise click.UsageError(AFTER_DASHES, ctx) from None
        ours = {flag for parameter in self.params for flag in parameter.opts}
        for flag in ours.intersection(command, _RARELY_A_SERVERS):
            click.echo(f"Note: {flag} goes to the server. Put facevalue's own options before --.", err=True)
        ctx.params["command"] = command
        if ctx.params.get("instructions"):
            # The arguments before the flag are targets, and those after it are its paths.
            head = self.make_context(None, args[: args.index("--instructions")], resilient_parsing=True)
            count, given = len(head.params["targets"] or ()), ctx.params["targets"]
            ctx.params["targets"], ctx.params["instruction_paths"] = given[:count], given[count:]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND [ARG]...]"]


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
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


def headers_from(literal: Sequence[str], templates: Sequence[str]) -> tuple[Pairs, tuple[str, ...]]:
    """The headers, and the values that were taken from the environment."""
    taken: list[str] = []

    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise click.UsageError(f"A header needs the variable {brief(match[1])}, which is not set.")
        taken.append(os.environ[match[1]].strip())
        return taken[-1]

    texts = [re.sub(rf"\${PLACEHOLDER.pattern}", variable, text) for text in literal]
    texts += [PLACEHOLDER.sub(variable, text) for text in templates]
    matches = [_HEADER.fullmatch(text.strip()) for text in texts]
    if not all(matches):
        # It is not quoted, since it may be a secret.
        raise click.UsageError("Write each header as 'Name: value', in ASCII and on one line.")
    return tuple((match[1], match[2]) for match in matches if match), tuple(taken)
