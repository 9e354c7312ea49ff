"""Showing a report that may be longer than the terminal."""

import os
import shutil
import sys
from collections.abc import Iterable
from itertools import chain, islice

import click

from facevalue._cli.output import echo_lines

# For less: keep colours, leave the text on the screen afterwards, and say how to go on.
_LESS = r"-R -X -Ps?eThe end:Line %lb\. Space for more\.\.\.. (q to go on)"


def show(lines: Iterable[str]) -> None:
    """Print the lines, through the user's pager if they do not fit the terminal."""
    rest = iter(lines)
    height = shutil.get_terminal_size().lines
    first = list(islice(rest, height))
    if len(first) < height or not (sys.stdin.isatty() and sys.stdout.isatty()):
        echo_lines(chain(first, rest))
        return
    os.environ.setdefault("LESS", _LESS)
    click.echo_via_pager(line + "\n" for line in chain(first, rest))
