"""The ways in which commands put out their reports."""

import contextlib
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import click

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import reveal
from facevalue._store.files import write_atomically


def echo_lines(lines: Iterable[str]) -> None:
    """Print in batches, since a flush for each line is slow and one string for all of them is large."""
    rest = iter(lines)
    while some := list(islice(rest, 2000)):
        click.echo("\n".join(some))


def refuse_to_replace(path: Path, option: str, *, unless: bytes) -> None:
    """An option's value is easily mistaken for a target, and a config must not be lost that way."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if not re.search(unless, file.read(1 << 16)):
                    raise click.UsageError(
                        f"{option} names the file to write, and {reveal(str(path))} holds something else. "
                        "Choose another name, or remove that file."
                    )


def write_output(path: Path, text: str) -> None:
    """Write a report whole, or say why not."""
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise FacevalueError(
            f"{reveal(str(path))} could not be written ({error.strerror}). Mend that, or name another file."
        ) from None
