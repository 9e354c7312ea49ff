"""A row's text as lines of marked spans: as it is, as a change word by word, or as a change line by line."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from facevalue._base.reveal import counted
from facevalue._reports.layout import Row
from facevalue._reports.marks import marked, ours, split_lines
from facevalue._reports.terminal import Span
from facevalue._reports.words import word_diff

_CONTEXT = 3
# difflib's time grows with the product of the lengths. Past this, the edits are drawn as one.
_MOST_COMPARISONS = 4_000_000
_MOST_BLANK_LINES = 4


class TextLine(NamedTuple):
    """A document's lines have a `number`, and a `sign` if they came (+), went (-) or were edited (~)."""

    spans: list[Span]
    number: int | None = None
    sign: str = ""


def text_lines(row: Row, *, quiet: bool) -> Iterator[TextLine]:
    """With `quiet`, a note on the item tells of CRLF and tabs, so they are not marked."""
    text, was = row.text or "", row.was
    if quiet and row.numbered:
        text, was = text.replace("\r\n", "\n"), was and was.replace("\r\n", "\n")
    if not row.numbered:
        spans = marked(text, quiet=quiet) if was is None else word_diff(was, text, quiet=quiet)
        yield from map(TextLine, split_lines(spans))
    elif was is None:
        lines = text.removesuffix("\n").split("\n")
        yield from _numbered(lines, 0, len(lines))
        if not text.endswith("\n"):
            yield TextLine([ours("no line break at the end")])
    else:
        if was.endswith("\n") and text.endswith("\n"):
            was, text = was[:-1], text[:-1]
        yield from _line_diff(was.split("\n"), text.split("\n"))


def _numbered(lines: list[str], start: int, end: int, sign: str = "") -> Iterator[TextLine]:
    """A long run of empty lines is counted, so that it cannot push the rest out of sight."""
    index = start
    while index < end:
        following = next((at for at in range(index, end) if lines[at]), end)
        if following - index > _MOST_BLANK_LINES:
            yield TextLine([ours(counted(following - index, "empty line"))], index + 1, sign)
            index = following
        else:
            yield TextLine(list(marked(lines[index], quiet=True)), index + 1, sign)
            index += 1


def _line_diff(old: list[str], new: list[str]) -> Iterator[TextLine]:
    done = 0
    for count, (old_start, old_end, start, end) in enumerate(_edits(old, new)):
        yield from _context(new, done, start, after_edit=count > 0)
        if old_end - old_start == end - start == 1:
            yield TextLine(list(word_diff(old[old_start], new[start], quiet=True)), start + 1, "~")
        else:
            yield from _numbered(old, old_start, old_end, "-")
            yield from _numbered(new, start, end, "+")
        done = end
    yield from _context(new, done, len(new), after_edit=True, before_edit=False)


def _edits(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """The ranges of lines that differ: start and end in `old`, then in `new`."""
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[-1 - at] != new[-1 - at]), shortest - head)
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(gone) * len(come) > _MOST_COMPARISONS:
        return [(head, head + len(gone), head, head + len(come))]
    steps = SequenceMatcher(None, gone, come).get_opcodes()
    return [(head + a, head + b, head + c, head + d) for tag, a, b, c, d in steps if tag != "equal"]


def _context(
    lines: list[str], start: int, end: int, *, after_edit: bool, before_edit: bool = True
) -> Iterator[TextLine]:
    """Unchanged lines: those next to an edit, and a count of the others."""
    first, last = start + _CONTEXT * after_edit, end - _CONTEXT * before_edit
    if last - first < 2:
        yield from _numbered(lines, start, end)
    else:
        yield from _numbered(lines, start, first)
        yield TextLine([ours(f"{counted(last - first, 'line')} as approved")])
        yield from _numbered(lines, last, end)
