"""Colour and line breaking in a terminal."""

import functools
import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from facevalue._base.reveal import BLANK, Escaped

COLOUR_OF = {"error": "red", "warning": "yellow", "note": "cyan", "ok": "green"}


class _Style(NamedTuple):
    colour: str
    bold: bool = False


_LOOKS = {
    "mark": _Style("magenta"),  # Stands for a character that cannot be seen.
    "hidden": _Style("red", bold=True),  # What hidden text says.
    "ours": _Style("cyan"),  # A remark of our own.
    "direction": _Style("cyan"),  # The remark that ends a right-to-left run.
    "name": _Style("blue", bold=True),
    "removed": _Style("red"),
    "added": _Style("green", bold=True),
}
# Text is never wrapped to fewer cells than this.
_NARROWEST = 16


class Span(NamedTuple):
    """`look` is "text" for a server's visible text, and a key of `_LOOKS` for what we put in it."""

    look: str
    text: Escaped


def styled(text: Escaped, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> Escaped:
    """The text, between the terminal's codes for this style."""
    start, end = _codes(colour, bold, dim, _is_colourless())
    return start + text + end


def unstyled(text: Escaped) -> Escaped:
    """The text without its colours."""
    return Escaped(click.unstyle(text))


def _is_colourless() -> bool:
    # click takes the colour out again when the output is not a terminal.
    return bool(os.environ.get("NO_COLOR"))


@functools.cache
def _codes(colour: str | None, bold: bool, dim: bool, colourless: bool) -> tuple[Escaped, Escaped]:
    """The codes that begin and end a style."""
    if colourless:
        return BLANK, BLANK
    # click gives the codes only around a text, so style a placeholder and take what is on each side of it.
    sample = Escaped(click.style("|", fg=colour, bold=bold or None, dim=dim or None))
    return Escaped(sample.partition("|")[0]), Escaped(sample.partition("|")[2])


@functools.cache
def _palette(colourless: bool) -> dict[str, tuple[Escaped, Escaped]]:
    """The codes that begin and end each look."""
    return {
        look: _codes(style.colour, style.bold, dim=False, colourless=colourless)
        for look, style in _LOOKS.items()
    }


def painted(spans: Iterable[Span]) -> Escaped:
    """The spans as one string, each in the colour of its look."""
    palette = _palette(_is_colourless())
    # Joining a look's two codes with the text puts the text between them.
    return "".join([text if look == "text" else text.join(palette[look]) for look, text in spans])


def terminal_width() -> int | None:
    """None for a pipe or a file, unless COLUMNS says otherwise."""
    if not sys.stdout.isatty() and "COLUMNS" not in os.environ:
        return None
    return shutil.get_terminal_size().columns or 80


def wrapped(spans: Iterable[Span], width: int) -> Iterator[list[Span]]:
    """Lines that add up to exactly the text: a break comes before a space, and keeps it."""
    width = room = max(width, _NARROWEST)
    line: list[Span] = []
    for span in spans:
        look, text = span
        # Most spans are short and fit, and no character is wider than two cells.
        is_ascii = text.isascii()
        if len(text) * (1 if is_ascii else 2) <= room:
            line.append(span)
            room -= len(text) if is_ascii else _cells(text)
            continue
        start = 0
        while start < len(text):
            end = _end_of_piece(span, start, room, width)
            if end > start:
                line.append(Span(look, text[start:end]))
                room -= _cells(text[start:end])
                start = end
            if start < len(text):
                yield line
                line, room = [], width
    yield line


def _end_of_piece(span: Span, start: int, room: int, width: int) -> int:
    """How far the span goes on this line. It is `start` if the span had better begin the next line."""
    look, text = span
    end = start + len(_fitting(text[start : start + room], room))
    if end == len(text):
        return end
    space = text.rfind(" ", start + 1, end + 1)
    is_short_mark = look != "text" and len(text) <= width
    if room < width and (is_short_mark or space < 0):
        return start
    if space < 0:
        # A path or a URL that is too long for a line is easier to read if it is broken after a slash.
        slash = text.rfind("/", (start + end) // 2, end)
        return slash + 1 if slash >= 0 else end
    # A reader cannot see spaces at the end of a line, so a run of them begins the next.
    words = text[start:space].rstrip(" ")
    if not words:
        return space
    return start + len(words)


def _fitting(text: str, room: int) -> str:
    """The longest beginning of the text that fits in `room` cells."""
    excess = _cells(text) - room
    while excess > 0:
        # No character is wider than two cells, so at least half of the excess, rounded up, must go.
        text = text[: -((excess + 1) // 2)]
        excess = _cells(text) - room
    return text


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(map(_most_cells, text))


@functools.lru_cache(maxsize=16_384)
def _most_cells(character: str) -> int:
    """The most cells that any terminal gives the character.

    If we counted too few, the terminal would wrap the line itself. A server's text would then stand at
    the margin, where it could pass for ours.

    Terminals disagree on which characters join into one picture, so none is taken to join. An old
    terminal also gives a cell to a combining mark that it does not know.
    """
    if character == "\ufe0f":  # It makes an emoji of the character before it, which is then two cells wide.
        return 1
    if {unicodedata.category(character), unicodedata.ucd_3_2_0.category(character)} <= {"Mn", "Me"}:
        return 0
    from wcwidth import wcwidth

    is_wide = unicodedata.east_asian_width(character) in "WF" or wcwidth(character) > 1
    # The circled numbers on black squares are of ambiguous width, and some terminals give them two cells.
    if is_wide or "\u3248" <= character <= "\u324f":
        return 2
    return 1


def paragraph(
    text: Escaped,
    width: int | None,
    first: Escaped = BLANK,
    rest: Escaped = BLANK,
    *,
    break_words: bool = True,
) -> Iterator[Escaped]:
    """Our own prose. `first` and `rest` begin its lines, and `first` is no wider than `rest`.

    Without `break_words`, a word that is longer than a line stays whole, so that a path can be copied.
    """
    if not width:
        yield first + text.lstrip(" ")
        return
    lines: list[Escaped] = []
    for spans in wrapped([Span("text", text)], width - len(rest)):
        line = painted(spans)
        # A break between words leaves its space at the start of the next line.
        continues_a_word = bool(lines) and not line.startswith(" ")
        if continues_a_word and not break_words:
            lines[-1] += line
        else:
            lines.append(line.lstrip(" "))
    lead = first
    for line in lines:
        yield lead + line
        lead = rest
