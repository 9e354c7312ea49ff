"""Empty space that pushes text out of a dialog's view, or fills a mail's preview. Every search is linear."""

import re
from collections.abc import Iterator

from facevalue._base.characters import LINE_SEPARATORS, ODD_BLANKS, UNDRAWN
from facevalue._rules.findings import TextFinding
from facevalue._rules.syntax import EMPTY_LINE, SPACING_ELEMENTS

_MOST_LINES = 10
_MOST_COLUMNS = 80
_TAB_COLUMNS = 4
_AS_SPACES = str.maketrans({"\t": " " * _TAB_COLUMNS, "\u2001": "  ", "\u2003": "  ", "\u3000": "  "})

_BLANK = rf"[ \t{ODD_BLANKS}{UNDRAWN}]"
_BREAK = rf"[\n{LINE_SEPARATORS}]"
_SPACER = rf"<(?i:/?(?:{SPACING_ELEMENTS}))\b[^<>]{{0,80}}+>"
_EMPTY = rf"[{EMPTY_LINE}\n{ODD_BLANKS}{UNDRAWN}{LINE_SEPARATORS}]"
_GAP = re.compile(rf"(?={_EMPTY}{{{_MOST_LINES}}}|{_EMPTY}*+<)(?:{_EMPTY}++|{_SPACER}|<\w++></\w++>)++")
_NEW_LINE = re.compile(rf"{_BREAK}|(?!</){_SPACER}(?![ \r]*+\n)")
_BLANKS = re.compile(rf"(?<!{_BLANK}){_BLANK}{{{_MOST_COLUMNS // _TAB_COLUMNS},}}+")
_UNDRAWN = re.compile(f"[{UNDRAWN}]+")

_FILLERS = re.compile(rf"[ \xad\u034f\u200b-\u200f\u2060\ufeff{ODD_BLANKS}]{{16,}}+")
_REPEATED_UNIT = re.compile(r"(?=.{16})(.{1,12}?)\1{3,}+")


def padding_in(text: str) -> Iterator[TextFinding]:
    """The gaps that have more text after them, which a person would have to scroll to."""
    for gap in _GAP.finditer(text):
        start, end = gap.span()
        if end - start < _MOST_LINES or end == len(text):
            continue
        # The first break only ends the line that has text on it.
        if len(_NEW_LINE.findall(text, start, end)) - (start > 0) >= _MOST_LINES:
            yield TextFinding("hidden-markup", "text after ten or more blank lines", start, end)
            continue
        for blanks in _BLANKS.finditer(text, start, end):
            if len(_UNDRAWN.sub("", blanks[0]).translate(_AS_SPACES)) >= _MOST_COLUMNS:
                yield TextFinding("hidden-markup", "text after 80 or more spaces", *blanks.span())


def without_filler(text: str) -> str:
    """The text, with spaces in place of any short invisible unit that only repeats, and so says nothing.

    Mailers fill a preview with one or two such units. More of them in one run could be digits.
    """
    return _FILLERS.sub(lambda run: _REPEATED_UNIT.sub(_spaces_if_long, run[0], count=2), text)


def _spaces_if_long(repeats: re.Match[str]) -> str:
    return " " * len(repeats[0]) if len(repeats[0]) >= 12 else repeats[0]
