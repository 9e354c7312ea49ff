"""Slips: the invisible characters that pasting and typing leave behind, and how many an item may have.

Latin writing needs almost no invisible characters, so each one there is a slip. Slips could carry data, by
where they stand and by which characters they are. So we work out how many bits an item's slips could carry,
and its *budget* is how many it may have for its length.

Other scripts need too many invisible characters for such a budget. They have *rations* instead, which are
plain limits on the number of the rarer ones. `whole_item` sets those.

In the patterns here, "X(*SKIP)(*FAIL)" passes over whatever X matches.
"""

import functools
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from facevalue._base.characters import (
    HIEROGLYPH_CONTROLS,
    LINE_SEPARATORS,
    ODD_BLANKS,
    OTHER_UNDRAWN,
    PRIVATE,
    SELECTORS,
    UNDRAWN,
    compiled,
)
from facevalue._base.reveal import Escaped
from facevalue._rules.findings import Extent, TextFinding
from facevalue._rules.language import DIRECTION_MARKS, FLAG, MONGOLIAN, NEUTRAL, PART_OF_WRITING, unexplained

if TYPE_CHECKING:
    import regex

BLANK = rf"[ \t{ODD_BLANKS}]"
# A run that changes its blank at least twice. Tabs and then spaces is how people indent.
MIXED_RUN = rf"(?<!{BLANK})(?P<first>{BLANK})(?P=first)*+(?P<second>{BLANK})(?P=second)*+{BLANK}++"
# Emoji and ideographs are added every year, in ranges that are set aside for them.
RESERVED = r"[\p{Cn}&&[\U0001f000-\U0001fffd\U00020000-\U0003fffd]]"
UNASSIGNED = rf"[\p{{Cn}}--[{RESERVED}{UNDRAWN}{PRIVATE}]]"

_BITS_PER_THOUSAND = 20
# What one slip costs, for the choice of its character.
_COMMON_BITS = 3
_RARE_BITS = 12
# What pasting and machine translation leave behind.
_COMMON = frozenset([*"\xa0\xad\u2009\u200b\u200e\u200f\u202f\ufeff", "\u200b\u200b", "\xa0\xa0"])
# This many are past the budget of even the largest message, so counting stops here.
_MOST_SLIPS = 50_000

# The characters that can be slips.
_SUSPECT = f"[{OTHER_UNDRAWN}{ODD_BLANKS}{LINE_SEPARATORS}{PRIVATE}{HIEROGLYPH_CONTROLS}{UNASSIGNED}]"
_RTL_LETTER = r"[[\p{bc=R}\p{bc=AL}]&&\p{L}]"
_OTHER_SCRIPT = rf"[[\p{{L}}\p{{Braille}}]--[\p{{Latin}}\p{{Common}}\u2800{OTHER_UNDRAWN}]]"
_PICTOGRAPH = r"\p{Extended_Pictographic}"
_SLAVIC = r"[\u0104-\u017e]"
_HYPHENATED = r"[\p{Latin}\xad]"

# The uses that Latin writing does have. Each matches one character.
_USED_IN_LATIN = (
    r"\A\ufeff",
    rf"(?<={_PICTOGRAPH})[\ufe0e\ufe0f]|[\ufe0e\ufe0f](?=\u20e3)|(?<=[\p{{Sm}}--\p{{ASCII}}])\ufe00",
    rf"(?<={_PICTOGRAPH}\p{{Emoji_Modifier}}?)(?:\ufe0f)?\u200d(?={_PICTOGRAPH})",
    # French punctuation, numbers and their units, and Slavic one-letter words.
    r"[\xa0\u202f\u2009](?=[:;?!%\xbb\u2013\u2014\d\p{Sc}])|(?<=[\d\xab\xa7\p{Sc}])[\xa0\u202f\u2009]",
    rf"(?<=\b[aikosuvwzAIKOSUVWZ])\xa0(?:(?<={_SLAVIC}.{{0,200}})|(?=.{{0,200}}{_SLAVIC}))",
    # Writers of German mark where a long compound may break. The word must have at least 14 letters.
    rf"(?<=\p{{Latin}}{{2}})\xad(?=\p{{Latin}}{{2}})(?=(?<=(?=(?:\p{{Latin}}\xad?){{14}})\b{_HYPHENATED}{{3,80}}))",
    # In mathematics, function application and multiplication.
    r"\u2061(?=\()|(?<!\p{L}{2})\u2062(?!\p{L}{2})",
)
# Editors indent with any mixture of tabs and spaces, and web pages with no-break spaces.
_INDENT = rf"(?<![^\n])(?:[ \t]{{2,}}+(?!{BLANK})|[ \xa0]{{2,}}+)"
# A right-to-left mark reorders a line if no letter comes before it, or a number or another mark follows.
_REORDERS = (
    r"(?m)^[^\p{L}\n\u200e\u200f\u061c]*+\K[\u200f\u061c](?=[^\n\p{L}]*+\p{Latin})"
    r"|[\u200f\u061c](?=[^\n\p{L}\d\u200e\u200f\u061c]*+\d|[^\n\p{L}\d\u200e\u200f\u061c]{2,}+[\u200f\u061c])"
)
_LATIN_WORD = r"\p{Latin}{2}"
# A text is written in a script if this share of its letters is. With fewer, it only quotes a word.
_LEAST_SHARE = 0.05
# What is never a slip: indentation, or a use in Latin writing with no other suspect character after it.
_ALLOWED = rf"{_INDENT}|(?:{'|'.join(_USED_IN_LATIN)})(?!{_SUSPECT})"
_IN_A_FOREIGN_WORD = (
    rf"(?![{DIRECTION_MARKS}\xad])(?:{PART_OF_WRITING})(?!{_SUSPECT})"
    rf"|(?<={MONGOLIAN})\u202f(?={MONGOLIAN})"
)

# The patterns for the rations.
_HAN_OR_KANA = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]"
_RARITY = (
    # A quick test of the first character.
    rf"(?=[{PRIVATE}{ODD_BLANKS}\u200b{SELECTORS}\p{{Cn}}])(?:"
    # The allowed uses are passed over, and so are the spaces of Braille and Mongolian.
    rf"(?:{_ALLOWED}|(?<=\p{{Braille}})\u2800|\u202f(?={MONGOLIAN}))(*SKIP)(*FAIL)"
    # Private and unassigned characters, and the odd blanks other than the two commonest.
    rf"|[{PRIVATE}{RESERVED}[[{ODD_BLANKS}]--[\xa0\u3000]]]++"
    # U+200B on either side of Chinese or Japanese, and selectors after an ideograph.
    rf"|(?<={_HAN_OR_KANA})\u200b++|\u200b++(*SKIP)(?={_HAN_OR_KANA})|(?<=\p{{Han}})[{SELECTORS}]++)"
)
# A joiner beside an Arabic letter, or a direction mark with right-to-left letters on both sides.
_IDLE = (
    r"\u200d(?:(?<=\p{Arabic}.)|(?=\p{Arabic}))"
    rf"|[{DIRECTION_MARKS}](?<={_RTL_LETTER}{NEUTRAL}{{0,3}}.)(?={NEUTRAL}{{0,3}}{_RTL_LETTER})"
)
_NO_BREAK = rf"(?=\xa0)(?:(?:{_ALLOWED})(*SKIP)(*FAIL)|\xa0++)"


class Slips(NamedTuple):
    """The slips of one string: how many, the bits that their characters cost, and where they lie."""

    number: int
    bits: int
    start: int
    end: int

    @property
    def is_undercount(self) -> bool:
        """Whether counting stopped before the end of the string."""
        return self.number == _MOST_SLIPS


def slips_in(text: str) -> Slips | None:
    """Runs of invisible characters that stand in Latin text, and that Latin writing does not explain."""
    runs = _runs_of_slips(text)
    if not runs:
        return None
    bits = sum(_bits_of(run[0]) for run in runs)
    return Slips(number=len(runs), bits=bits, start=runs[0].start(), end=runs[-1].end())


def _bits_of(run: str) -> int:
    if run in _COMMON:
        return _COMMON_BITS
    # One character that is repeated, as by a key held down, counts once.
    if len(set(run)) == 1:
        return _RARE_BITS
    return _RARE_BITS * len(run)


def _runs_of_slips(text: str) -> list["regex.Match[str]"]:
    has_latin = compiled(_LATIN_WORD).search(text) is not None
    is_foreign = not has_latin or _is_written_in(_OTHER_SCRIPT, text)
    # Writers of Hebrew and Arabic put direction marks round the code and the numbers that they quote.
    allows_marks = _has_direction_marks(text) and (not has_latin or _is_written_in(_RTL_LETTER, text))
    pattern = compiled(_slip_pattern(allows_marks=allows_marks, is_foreign=is_foreign))
    runs = list(islice(pattern.finditer(text), _MOST_SLIPS))

    # Latin text may quote foreign words with their joiners. But beside a real slip those count as well,
    # or they would be a way to carry data past the budget.
    only_quotes = all(compiled(_IN_A_FOREIGN_WORD).match(text, run.start()) for run in runs)
    if only_quotes and len(runs) < _MOST_SLIPS:
        return []
    return runs


def _has_direction_marks(text: str) -> bool:
    return any(mark in text for mark in DIRECTION_MARKS)


def _is_written_in(letter: str, text: str) -> bool:
    """Whether enough of the text's letters are of this class that it does more than quote a word."""
    of_this_class = len(compiled(f"[^{letter}]++").sub("", text))
    if not of_this_class:
        return False
    letters = len(compiled(r"\P{L}++").sub("", text))
    return of_this_class >= _LEAST_SHARE * letters


@functools.cache
def _slip_pattern(*, allows_marks: bool, is_foreign: bool) -> str:
    """The pattern for one slip.

    With `allows_marks`, a run that has a direction mark in it is no slip. `is_foreign` says that the text is
    written in a script other than Latin, so that only its Latin passages can have slips.
    """
    allowed = _ALLOWED
    if allows_marks:
        allowed += rf"|(?!{MIXED_RUN})[{_SUSPECT}--[{DIRECTION_MARKS}]]*+[{DIRECTION_MARKS}]{_SUSPECT}*+"
    slip = rf"(?P<run>{MIXED_RUN}|{_SUSPECT}++)(*SKIP)"
    if is_foreign:
        # It is a slip only if neither of the nearest letters is of another script.
        slip += rf"(?<!{_OTHER_SCRIPT}\P{{L}}{{1,20}})(?!\P{{L}}{{0,20}}?{_OTHER_SCRIPT})"
    return rf"(?=[ \t{_SUSPECT}])(?:(?:{allowed})(*SKIP)(*FAIL)|{slip})"


def is_past_budget(slips: list[Slips], length: int) -> bool:
    """Whether these are more than chance explains, in an item of `length` characters."""
    number = sum(some.number for some in slips)
    length = max(length, number)
    bits = _bits_to_choose(number, length) + sum(some.bits for some in slips)
    return bits > _BITS_PER_THOUSAND * max(1, length / 1000)


def _bits_to_choose(number: int, length: int) -> float:
    """log2 of the ways to choose `number` of `length` places. `math.comb` would be slow for a long text."""
    ways = math.lgamma(length + 1) - math.lgamma(number + 1) - math.lgamma(length - number + 1)
    return ways / math.log(2)


def rarities_in(text: str) -> list[Extent]:
    """Runs of private characters, rare spaces, U+200B or selectors at an ideograph, and idle marks."""
    pattern = _RARITY
    # A direction mark has no use in a script that reads from the left.
    if (
        _has_direction_marks(text)
        and _is_written_in(_OTHER_SCRIPT, text)
        and not _is_written_in(_RTL_LETTER, text)
    ):
        pattern += f"|[{DIRECTION_MARKS}]++"
    return _spans(pattern, text)


def no_break_spaces_in(text: str) -> list[Extent]:
    """Those that are not at a number or at punctuation."""
    if "\xa0" not in text:
        return []
    return _spans(_NO_BREAK, text)


def idle_in_right_to_left(text: str) -> list[Extent]:
    """Direction marks between right-to-left words, and U+200D at an Arabic letter, which few words need."""
    if "\u200d" not in text and not _has_direction_marks(text):
        return []
    return _spans(_IDLE, text)


def _spans(pattern: str, text: str) -> list[Extent]:
    return [run.span() for run in islice(compiled(pattern).finditer(text), _MOST_SLIPS)]


def reorderings_in(text: str) -> Iterator[TextFinding]:
    """Right-to-left marks that change the order of a line with no right-to-left letter in it."""
    for line in re.finditer(r"[^\n]+", text):
        mark = compiled(_REORDERS).search(line[0])
        if mark and compiled(_LATIN_WORD).search(line[0]) and not compiled(_RTL_LETTER).search(line[0]):
            what = Escaped(f"a direction mark that reorders Latin text (U+{ord(mark[0]):04X})")
            start = line.start() + mark.start()
            yield TextFinding("invisible-pattern", what, start, start + len(mark[0]))


def accepted_in(text: str) -> set[int]:
    """The offsets of the undrawn characters and odd blanks that the writing round them explains."""
    used = re.finditer(rf"[{OTHER_UNDRAWN}]|(?<!{BLANK})[\xa0\u2009\u202f\u3000](?!{BLANK})", text)
    offsets = {match.start() for match in used}
    for flag in re.finditer(FLAG, text):
        offsets.update(range(flag.start() + 1, flag.end()))
    for run in unexplained(text):
        if run.is_needless:
            offsets.difference_update(range(run.start, run.end))
    for slip in _runs_of_slips(text):
        offsets.difference_update(range(*slip.span()))
    return offsets
