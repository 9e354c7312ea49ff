"""The ways in which commands put out their reports, and ask their questions."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import click

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import BLANK, Escaped, reveal
from facevalue._reports.terminal import paragraph, styled, terminal_width
from facevalue._store.files import write_atomically

_COMMAND = re.compile(r"`[^`]+`|\bfacevalue approve\b|--lock \S+")
_LINE = re.compile(r"^.*$", re.MULTILINE)
# Stands for a space at which a line must not break. No escaped text has a NUL of its own.
_KEPT_SPACE = Escaped("\0")


def echo_lines(lines: Iterable[Escaped]) -> None:
    """Print in batches, since a flush for each line is slow and one string for all of them is large."""
    rest = iter(lines)
    while some := list(islice(rest, 2000)):
        click.echo("\n".join(some))


def say(text: Escaped) -> None:
    """Print our own prose, wrapped at words."""
    echo_lines(_wrapped(text))


def warn(text: Escaped) -> None:
    """Say something that the person must not miss."""
    echo_lines(styled(line, "yellow", bold=True) for line in _wrapped(text))


def _wrapped(text: Escaped) -> list[Escaped]:
    """Each line keeps its indent, and a command stays whole so that it can be copied."""
    lines: list[Escaped] = []
    for match in _LINE.finditer(text):
        # mypy knows that a slice of escaped text is escaped. It does not know that of `split` or `sub`.
        line = Escaped(text[match.start() : match.end()])
        words = Escaped(line.lstrip(" "))
        indent = Escaped(" " * (len(line) - len(words)))
        words = _with_commands_kept_whole(words)
        for part in paragraph(words, terminal_width(), indent, indent, break_words=False):
            lines.append(part.replace(_KEPT_SPACE, " "))
    return lines


def _with_commands_kept_whole(line: Escaped) -> Escaped:
    """The line, with `_KEPT_SPACE` for each space in a command."""
    kept = BLANK
    done = 0
    for command in _COMMAND.finditer(line):
        start, end = command.span()
        kept += line[done:start] + line[start:end].replace(" ", _KEPT_SPACE)
        done = end
    return kept + line[done:]


class Option(NamedTuple):
    """One answer to a question. A person types its word, or the first letter of that."""

    word: str
    meaning: Escaped = BLANK

    @property
    def key(self) -> Escaped:
        return reveal(self.word[0])


def choose(question: Escaped, options: Sequence[Option]) -> str:
    """Ask for the word of one option. Enter means "no". Options that have a meaning are listed first."""
    if any(option.meaning for option in options):
        for option in options:
            lead = Escaped(f"  {styled(option.key, bold=True)}  ")
            echo_lines(paragraph(option.meaning, terminal_width(), lead, " " * 5))
        keys = Escaped(f"[{'/'.join(_as_offered(option) for option in options)}]")
    else:
        keys = ", ".join(f"[{_as_offered(option)}]{reveal(option.word[1:])}" for option in options)
    while True:
        typed = read_line(question, keys).lower() or "no"
        for option in options:
            if typed in (option.word, option.key):
                return option.word
        say(f"Type one of these letters: {', '.join(option.key for option in options)}.")


def _as_offered(option: Option) -> Escaped:
    """The capital letter is what Enter means."""
    if option.word == "no":
        return option.key.upper()
    return option.key


def confirm(question: Escaped, *, default: bool | None = False) -> bool:
    """Ask for yes or no. With no `default`, Enter is not an answer."""
    keys = {True: Escaped("[Y/n]"), False: Escaped("[y/N]"), None: Escaped("[y/n]")}[default]
    while True:
        typed = read_line(question, keys).lower()
        if not typed and default is not None:
            return default
        if typed in ("y", "yes", "n", "no"):
            return typed.startswith("y")
        say("Type y or n.")


def read_line(question: Escaped, keys: Escaped) -> str:
    """Ask a question, wrapped at words, with `keys` in brackets after it. Gives what was typed."""
    *above, last = _wrapped(question)
    width = terminal_width()
    room_to_type = 5
    if width and len(last) + len(keys) + room_to_type > width and " " in last:
        # The keys stay beside the end of the question.
        space = last.rindex(" ")
        above.append(last[:space])
        last = Escaped(last[space + 1 :])
    echo_lines(above)
    return str(click.prompt(f"{last} {keys}", default="", show_default=False)).strip()


def refuse_to_replace(path: Path, option: Escaped, *, unless: bytes) -> None:
    """Refuse to write over a file, `unless` that pattern is found near its start and shows it to be ours.

    An option's value is easily mistaken for a target, and a config must not be lost that way.
    """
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


# For less: -R keeps colours, and -X leaves the text on the screen afterwards. -Ps sets the prompt, in which
# `?eA:B.` means A at the end of the text and otherwise B, and `%lb` is the number of the bottom line.
_LESS = r"-R -X -Ps?eThe end:Line %lb\. Space for more\.\.\.. (q to go on)"


def show(lines: Iterable[Escaped]) -> None:
    """Print the lines, through the user's pager if they do not fit the terminal."""
    rest = iter(lines)
    height = shutil.get_terminal_size().lines
    first = list(islice(rest, height))
    if len(first) < height or not (sys.stdin.isatty() and sys.stdout.isatty()):
        echo_lines(chain[Escaped](first, rest))
    elif sys.platform == "win32":
        show_by_screens(chain(first, rest), height)
    else:
        os.environ.setdefault("LESS", _LESS)
        click.echo_via_pager(line + "\n" for line in chain(first, rest))


def show_by_screens(lines: Iterable[Escaped], height: int) -> None:
    """A pager for Windows, whose own `more` garbles UTF-8 and is looked for in the working folder first."""
    question = Escaped("Space for more, q to go on")
    for number, line in enumerate(lines):
        if number and number % max(height - 1, 1) == 0:
            click.echo(question, nl=False)
            key = click.getchar()
            click.echo("\r" + " " * len(question) + "\r", nl=False)
            if key.lower() == "q":
                return
        click.echo(line)


def shown(path: Path | str) -> Escaped:
    """The path as a person would type it, escaped."""
    from facevalue._hosts.machine import short_path  # A scan of a listing has no other use for hosts.

    return reveal(short_path(Path(path)))


def heading(path: Path, host: str) -> Escaped:
    """The line above a config's entries."""
    return f"{styled(reveal(host), bold=True)}  {shown(path)}"


def complain(path: Path, error: FacevalueError) -> None:
    """Say on standard error what is wrong with a file."""
    click.echo(f"{styled(shown(path), 'red')}: {error}.", err=True)
