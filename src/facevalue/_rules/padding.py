"""Padding: empty space that pushes text out of view. Every search here takes linear time."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from facevalue._base.characters import LINE_SEPARATORS, ODD_BLANKS, UNDRAWN, lazily
from facevalue._rules.findings import TextFinding
from facevalue._rules.syntax import EMPTY_LINE, SPACING_ELEMENTS

_MOST_LINES = 10
_MOST_COLUMNS = 80
_TAB_COLUMNS = 4
# The lines between the columns of a table.
_RULINGS = tuple("|\u2502\u2503\u2551")
_AS_SPACES = str.maketrans({"\t": " " * _TAB_COLUMNS, "\u2001": "  ", "\u2003": "  ", "\u3000": "  "})

_BLANK = rf"[ \t{ODD_BLANKS}{UNDRAWN}]"
_BREAK = rf"[\n{LINE_SEPARATORS}]"
_SPACER = rf"<(?i:/?(?:{SPACING_ELEMENTS}))\b[^<>]{{0,80}}+>"
_EMPTY = rf"[{EMPTY_LINE}\n{ODD_BLANKS}{UNDRAWN}{LINE_SEPARATORS}]"
# A stretch of the text that draws nothing: blanks, line ends, empty blocks and empty elements.
_GAP = lazily(rf"(?={_EMPTY}{{{_MOST_LINES}}}|{_EMPTY}*+<)(?:{_EMPTY}++|{_SPACER}|<\w++></\w++>)++")
_NEW_LINE = lazily(rf"{_BREAK}|(?!</){_SPACER}(?![ \r]*+\n)")
# Enough blanks to be too wide, if they are tabs.
_BLANKS = lazily(rf"(?<!{_BLANK}){_BLANK}{{{_MOST_COLUMNS // _TAB_COLUMNS},}}+")
_UNDRAWN = lazily(f"[{UNDRAWN}]+")


def padding_in(text: str, *, is_rendered: bool = True) -> Iterator[TextFinding]:
    """The gaps that have more text after them, which a person would have to scroll to.

    A text that is not rendered, such as a program, is laid out freely. Only a gap within its lines counts.
    """
    layout = _Layout(text)
    for gap in _GAP.finditer(text):
        start, end = gap.span()
        if end - start < _MOST_LINES or end == len(text):
            continue
        if is_rendered and _count_blank_lines(text, start, end) >= _MOST_LINES:
            yield TextFinding("hidden-markup", "text after ten or more blank lines", start, end)
            continue
        for blanks in _BLANKS.finditer(text, start, end):
            if _pushes_text_aside(blanks, layout, is_rendered):
                yield TextFinding("hidden-markup", "text after 80 or more spaces", *blanks.span())


def _count_blank_lines(text: str, start: int, end: int) -> int:
    breaks = len(_NEW_LINE.findall(text, start, end))
    if start == 0:
        return breaks
    # The first break only ends the line that has text on it.
    return breaks - 1


def _pushes_text_aside(blanks: re.Match[str], layout: "_Layout", is_rendered: bool) -> bool:
    columns = len(_UNDRAWN.sub("", blanks[0]).translate(_AS_SPACES))
    if columns < _MOST_COLUMNS:
        return False
    text, (start, end) = blanks.string, blanks.span()
    before, after = text[start - 1 : start], text[end : end + 1]
    if after in ("", "\r", "\n"):  # There is no text to push.
        return False
    if not is_rendered and before in ("", "\n"):  # It is a program's indentation.
        return False
    may_be_a_column = not is_rendered or before in _RULINGS or after in _RULINGS
    return not (may_be_a_column and layout.is_aligned(end))


class _Line(NamedTuple):
    start: int
    # The most characters that any line of its paragraph has before a wide gap. It is 0 for a lone line.
    filled: int


class _Layout:
    """Tells alignment from padding. A table has some row that is filled about as far as the gap goes."""

    def __init__(self, text: str) -> None:
        self._text = text

    def is_aligned(self, offset: int) -> bool:
        """Whether the text at this offset is in a column that other lines reach."""
        index = bisect_right(self._lines, offset, key=lambda line: line.start) - 1
        line = self._lines[index]
        column = offset - line.start
        # The other lines may be in wide letters, which take two columns each.
        return 2 * line.filled >= column

    @cached_property
    def _lines(self) -> list[_Line]:
        lines = []
        for paragraph in re.finditer(r"(?:[^\n]++\n?)++", self._text):
            rows = list(re.compile(r"[^\n]++").finditer(self._text, *paragraph.span()))
            filled = 0
            if len(rows) > 1:
                filled = max(_length_before_gap(row[0]) for row in rows)
            lines += [_Line(row.start(), filled) for row in rows]
        return lines


def _length_before_gap(row: str) -> int:
    before_spaces = row.split(" " * _MOST_COLUMNS)[0]
    before_tabs = before_spaces.split("\t\t")[0]
    return len(before_tabs)
