"""Invisible characters in Latin text that are not a payload, and are still not innocent.

Latin writing needs almost none, so each is a slip. The bits that an item's slips could carry, by
where they stand and which they are, are held to a budget.
"""

import functools
import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import regex

from facevalue._base.characters import (
    HIEROGLYPH_CONTROLS,
    LINE_SEPARATORS,
    ODD_BLANKS,
    OTHER_UNDRAWN,
    PRIVATE,
)
from facevalue._rules.carriers import MIXED_RUN, UNASSIGNED
from facevalue._rules.findings import TextFinding

_BITS_PER_THOUSAND = 20
_COMMON_BITS, _RARE_BITS = 3, 12
# What pasting and machine translation leave behind.
_COMMON = frozenset([*"\xa0\xad\u2009\u200b\u200e\u200f\u202f\ufeff", "\u200b\u200b", "\xa0\xa0"])
# So many are past the budget of the largest message, and the rest need not be counted.
_MOST_SLIPS = 50_000

_SUSPECT = f"[{OTHER_UNDRAWN}{ODD_BLANKS}{LINE_SEPARATORS}{PRIVATE}{HIEROGLYPH_CONTROLS}{UNASSIGNED}]"
_RIGHT_TO_LEFT = r"[[\p{bc=R}\p{bc=AL}]&&\p{L}]"
_OTHER_SCRIPT = rf"[[\p{{L}}\p{{Braille}}]--[\p{{Latin}}\p{{Common}}\u2800{OTHER_UNDRAWN}]]"
_PICTURE = r"\p{Extended_Pictographic}"
_SLAVIC = r"[\u0104-\u017e]"
_HYPHENATED = r"[\p{Latin}\xad]"

# The uses that Latin writing does have. Each matches one character.
_EXPLAINED = (
    r"\A\ufeff",
    rf"(?<={_PICTURE})[\ufe0e\ufe0f]|[\ufe0e\ufe0f](?=\u20e3)|(?<=[\p{{Sm}}--\p{{ASCII}}])\ufe00",
    rf"(?<={_PICTURE}\p{{Emoji_Modifier}}?)(?:\ufe0f)?\u200d(?={_PICTURE})",
    # French punctuation, numbers and their units, and Slavic one-letter words.
    r"[\xa0\u202f\u2009](?=[:;?!%\xbb\u2013\u2014\d\p{Sc}])|(?<=[\d\xab\xa7\p{Sc}])[\xa0\u202f\u2009]",
    rf"(?<=\b[aikosuvwzAIKOSUVWZ])\xa0(?:(?<={_SLAVIC}.{{0,200}})|(?=.{{0,200}}{_SLAVIC}))",
    # Writers of German mark where a long compound may break.
    rf"(?<=\p{{Latin}}{{2}})\xad(?=\p{{Latin}}{{2}})(?=(?<=(?=(?:\p{{Latin}}\xad?){{14}})\b{_HYPHENATED}{{3,80}}))",
    # In mathematics, function application and multiplication.
    r"\u2061(?=\()|(?<!\p{L}{2})\u2062(?!\p{L}{2})",
)
_INDENT = r"(?<![^\n])[ \xa0]{2,}+"
_HAS_RIGHT_TO_LEFT = regex.compile(_RIGHT_TO_LEFT, regex.VERSION1)
_DIRECTION_MARKS = "\u200e\u200f\u061c"
# A right-to-left mark reorders a line if no letter comes before it, or a number or another mark follows.
_REORDERS = regex.compile(
    r"(?m)^[^\p{L}\n\u200e\u200f\u061c]*+\K[\u200f\u061c](?=[^\n\p{L}]*+\p{Latin})"
    r"|[\u200f\u061c](?=[^\n\p{L}\d\u200e\u200f\u061c]*+\d|[^\n\p{L}\d\u200e\u200f\u061c]{2,}+[\u200f\u061c])"
)
_LINE = regex.compile(r"[^\n]+")
_LATIN_WORD = regex.compile(r"\p{Latin}{2}")


class Slips(NamedTuple):
    """The slips of one string: how many, the bits that their characters cost, and where they lie."""

    number: int
    bits: int
    start: int
    end: int

    @property
    def is_undercount(self) -> bool:
        return self.number == _MOST_SLIPS


def slips_in(text: str) -> Slips | None:
    """Runs of invisible characters that stand in Latin text, and that Latin writing does not explain."""
    # Writers of Hebrew and Arabic put direction marks round the code and the numbers that they quote.
    allows_marks = any(mark in text for mark in _DIRECTION_MARKS) and (
        _HAS_RIGHT_TO_LEFT.search(text) is not None or not _LATIN_WORD.search(text)
    )
    runs = list(islice(_slip_pattern(allows_marks).finditer(text), _MOST_SLIPS))
    if not runs:
        return None
    bits = sum(_COMMON_BITS if run[0] in _COMMON else _RARE_BITS * _symbols(run[0]) for run in runs)
    return Slips(len(runs), bits, runs[0].start(), runs[-1].end())


@functools.cache
def _slip_pattern(allows_marks: bool) -> regex.Pattern[str]:
    allowed = rf"{_INDENT}|(?:{'|'.join(_EXPLAINED)})(?!{_SUSPECT})"
    if allows_marks:
        allowed += rf"|(?!{MIXED_RUN})[{_SUSPECT}--[{_DIRECTION_MARKS}]]*+[{_DIRECTION_MARKS}]{_SUSPECT}*+"
    return regex.compile(
        rf"(?=[ \t{_SUSPECT}])(?:(?:{allowed})(*SKIP)(*FAIL)|(?P<run>{MIXED_RUN}|{_SUSPECT}++)(*SKIP)"
        rf"(?<!{_OTHER_SCRIPT}\P{{L}}{{1,20}})(?!\P{{L}}{{0,20}}?{_OTHER_SCRIPT}))",
        regex.VERSION1,
    )


def _symbols(run: str) -> int:
    """A key that was held down is one slip."""
    return len(run) if run.strip(run[0]) else 1


def is_past_budget(slips: list[Slips], length: int) -> bool:
    """Whether these are more than chance explains, in an item of `length` characters."""
    number = sum(some.number for some in slips)
    length = max(length, number)
    places = (
        math.lgamma(length + 1) - math.lgamma(number + 1) - math.lgamma(length - number + 1)
    ) / math.log(2)
    return places + sum(some.bits for some in slips) > _BITS_PER_THOUSAND * max(1, length / 1000)


def reorderings_in(text: str) -> Iterator[TextFinding]:
    """Right-to-left marks that change the order of a line with no right-to-left letter in it."""
    for line in _LINE.finditer(text):
        mark = _REORDERS.search(line[0])
        if mark and _LATIN_WORD.search(line[0]) and not _HAS_RIGHT_TO_LEFT.search(line[0]):
            what = f"a direction mark that reorders Latin text (U+{ord(mark[0]):04X})"
            yield TextFinding(
                "invisible-pattern", what, line.start() + mark.start(), line.start() + mark.end()
            )
