"""Which invisible characters real writing explains, and how many slips it may have besides.

An undrawn character is judged by its immediate neighbours. Every class here is a Unicode property, so
the rules hold for scripts that nobody tried.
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
    as_tags,
    compiled,
)
from facevalue._base.reveal import Escaped
from facevalue._rules.findings import TextFinding

if TYPE_CHECKING:
    import regex

# The families of run. One of the last three is innocent alone, but a series of them can carry data.
STRAY = "stray"  # Nothing explains it.
SLOPPY = "sloppy"  # One of it would be explained, and it is repeated.
MARK = "mark"  # A direction mark, far from right-to-left text.
STYLE = "style"  # Text or emoji style.
VARIANT = "variant"  # A glyph variant.


class Run(NamedTuple):
    """Undrawn characters side by side."""

    family: str
    characters: str
    start: int
    base: str  # The character before it.
    gap: int  # From the run before it, or from the start of its string.
    crowded: bool  # Whether its word has another undrawn character.

    @property
    def end(self) -> int:
        """The offset after its last character."""
        return self.start + len(self.characters)


_UNDRAWN = f"[{OTHER_UNDRAWN}]"

# England, Scotland and Wales: the only TAG sequences that Unicode recommends, each a fixed string.
FLAG = "\U0001f3f4(?:{})".format("|".join(as_tags(f"{region}\x7f") for region in ("gbeng", "gbsct", "gbwls")))


def _drawn(members: str) -> str:
    return f"[[{members}]--[{UNDRAWN}]]"


def _beside(neighbour: str) -> str:
    return f"(?:(?<={neighbour}).|.(?={neighbour}))"


_LETTER = _drawn(r"\p{L}\p{M}")
_ACCENT = _drawn(r"\p{M}")
_CURSIVE = _drawn(r"[\p{jt=D}\p{jt=R}\p{jt=L}\p{jt=C}\p{scx=Arabic}]&&[\p{L}\p{M}]")
_BRAHMIC = _drawn(r"[\P{InSC=Other}\p{Tibetan}]&&[\p{L}\p{M}]")
_VIRAMA = r"[\p{ccc=9}]"
_JOINS = f"[{_CURSIVE}{_BRAHMIC}\\p{{Tifinagh}}]"
# Scripts that put no space between words, where U+200B marks a place to break the line.
_UNSPACED = _drawn(r"\p{lb=SA}\p{lb=AK}\p{lb=AS}\p{Tibetan}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}")
_RIGHT_TO_LEFT = _drawn(r"\p{bc=R}\p{bc=AL}\p{bc=AN}")
_NEUTRAL = rf"[^\p{{L}}{UNDRAWN}]"
_MONGOLIAN = _drawn(r"\p{Mongolian}")
_MARKS = r"\u200e\u200f\u061c"
_PICTURE = r"\p{Extended_Pictographic}(?:\p{Emoji_Modifier}|\ufe0f)?"
# The kinds of character that have standardized variants, besides Han and Mongolian.
_HAS_VARIANTS = (
    r"[0\p{Sm}\p{Pi}\p{Pf}\p{Myanmar}\p{Phags_Pa}\p{Manichaean}\p{Egyptian_Hieroglyphs}"
    r"[\p{Math}&&\p{L}][[\p{ea=F}\p{ea=W}]&&[\p{P}\p{Nd}]]]"
)

# Writing does not put an undrawn character after one letter and again after the next. A payload does.
_SPARSE = f"(?<!{_UNDRAWN}.)"
_NO_CHAIN = f"(?<!{_UNDRAWN}.{_UNDRAWN}.)"
_ALONE = f"(?!{_UNDRAWN})"

# For each character, the places that explain it. "." stands for the character itself.
_EXPLAINED = {
    r"\u200c\u200d": [
        rf"{_NO_CHAIN}(?<={_VIRAMA}).",
        rf"{_NO_CHAIN}(?<={_BRAHMIC}).(?={_VIRAMA})",
    ],
    r"\u200c": [rf"{_SPARSE}{_beside(_JOINS)}"],
    r"\u200d": [
        # Between two letters that join anyway, it does nothing.
        rf"{_SPARSE}(?!(?<={_CURSIVE}).{_CURSIVE}){_beside(_JOINS)}",
        # Emoji join in pairs. Only people form longer chains, of four at most.
        rf"(?<={_PICTURE})(?<!\u200d{_PICTURE}).(?=\p{{Extended_Pictographic}})",
        rf"(?<=(?<!\u200d)(?=\p{{Emoji_Modifier_Base}}){_PICTURE}(?:\u200d{_PICTURE}){{1,2}})"
        r".(?=\p{Extended_Pictographic})",
    ],
    # In these scripts a word is often one character long.
    r"\u200b": [rf"(?<!{_UNDRAWN}){_beside(_UNSPACED)}"],
    # A direction mark where right-to-left text meets something else. Inside it, a mark does nothing.
    _MARKS: [
        rf"{_SPARSE}(?<={_RIGHT_TO_LEFT}{_NEUTRAL}{{0,3}}).(?!{_NEUTRAL}{{0,3}}{_RIGHT_TO_LEFT})",
        rf"{_SPARSE}(?<!{_UNDRAWN}|{_RIGHT_TO_LEFT}{_NEUTRAL}{{0,3}}).(?={_NEUTRAL}{{0,3}}{_RIGHT_TO_LEFT})",
        # Number formats put two before a sign.
        rf"(?<!{_UNDRAWN}|\p{{L}})[\u200f\u061c]\u200e(?=[-+\u2212]\d)",
    ],
    # In mathematics, function application and multiplication.
    r"\u2061": [r"(?<=[\p{L}\d]).(?=\()"],
    r"\u2062": [r"(?<=[\p{L}\d)])(?<!\p{L}{2}).(?=[\p{L}(])(?!\p{L}{2})"],
    # Hyphenation leaves at least two letters on each side. Ideographs are not hyphenated.
    r"\xad": [rf"(?<={_LETTER}{{2}})(?<!\p{{Han}}).(?={_LETTER}{{2}})"],
    r"\ufeff": [r"\A."],
    r"\u180b-\u180d\u180f": [rf"{_NO_CHAIN}(?<={_MONGOLIAN}).[\u180e\u200c\u200d]?"],
    r"\u180e": [rf"{_NO_CHAIN}{_beside(_MONGOLIAN)}"],
    # Fillers stand in for the missing part of a Hangul syllable.
    r"\u115f": [r".(?=[\p{hst=V}--\u1160])"],
    r"\u1160": [r"(?<=[\p{hst=L}--\u115f])."],
    r"\u034f": [rf"{_SPARSE}{_beside(_ACCENT)}"],
    r"\U0001bca0-\U0001bca3": [rf"{_NO_CHAIN}(?<=\p{{Duployan}}).(?=\p{{Duployan}})"],
}

_FAMILIES = {
    STYLE: rf"[\ufe0e\ufe0f](?<=\p{{Emoji}}.)(?![{SELECTORS}])",
    VARIANT: rf"(?:[\ufe00-\ufe02\U000e0100-\U000e011f](?<=\p{{Han}}.)"
    rf"|[\ufe00-\ufe06](?<={_HAS_VARIANTS}.)){_ALONE}",
    MARK: f"[{_MARKS}]{_ALONE}",
    # Typed more than once, where once would have been right.
    SLOPPY: rf"(?!.{_ALONE})(?:(?<={_UNSPACED}\s?)\u200b{{2,8}}|(?<={_JOINS}\s?)\u200c{{2,8}}"
    rf"|(?<={_VIRAMA})[\u200c\u200d]{{2,3}}"
    rf"|(?<={_MONGOLIAN}\s?)(?P<key>[\u180b-\u180f])(?P=key){{1,7}}){_ALONE}",
    STRAY: f"{_UNDRAWN}+",
}

_EXPLANATIONS = "|".join(f"(?=[{members}])(?:{'|'.join(ways)})" for members, ways in _EXPLAINED.items())
_CLASSIFY = (
    f"(?s)(?={_UNDRAWN})(?:(?:{_EXPLANATIONS}){_ALONE}|"
    + "|".join(f"(?P<{family}>{pattern})" for family, pattern in _FAMILIES.items())
    + ")"
)


def unexplained(text: str) -> Iterator[Run]:
    """The runs of undrawn characters that are not plainly part of the writing around them."""
    # U+FE0F follows many emoji. It can be a digit only if the text also has U+FE0E as the other digit.
    one_style = "\ufe0e" not in text
    last_run, last_undrawn = 0, None
    for match in compiled(_CLASSIFY).finditer(text):
        start, end = match.span()
        family = match.lastgroup
        if family is not None and not (one_style and family == STYLE):
            between = "" if last_undrawn is None else text[last_undrawn:start]
            crowded = " " not in between and _crowds(family, between, text, start, end)
            yield Run(family, text[start:end], start, text[start - 1 : start], start - last_run, crowded)
            last_run = end
        last_undrawn = end


def _crowds(family: str, between: str, text: str, start: int, end: int) -> bool:
    """Whether a run is in a word that has an undrawn character already.

    A break in camelCase does not count, and nor does a pair that encloses a whole word.
    """
    if family == STYLE:
        return False
    if family == VARIANT:
        return len(between) <= 3 and between.isalpha()
    if len(between) == 1:
        return between.isalnum() or (family == STRAY and not between.isascii())
    if len(between) > 12 or not between.isalpha():
        return False
    after = text[end : end + 1]
    if after.isalpha():
        return not (between[-1].islower() and after.isupper())
    opening = start - len(between) - 1
    return text[opening - 1 : opening].isalpha()


# Slips. Latin writing needs almost no invisible characters, so each one there is a slip. The bits that an
# item's slips could carry, by where they stand and which they are, are held to a budget.

BLANK = rf"[ \t{ODD_BLANKS}]"
# A run that changes its blank at least twice. Tabs and then spaces is how people indent.
MIXED_RUN = rf"(?<!{BLANK})(?P<first>{BLANK})(?P=first)*+(?P<second>{BLANK})(?P=second)*+{BLANK}++"
# Emoji and ideographs are added every year, in ranges that are set aside for them.
RESERVED = r"[\p{Cn}&&[\U0001f000-\U0001fffd\U00020000-\U0003fffd]]"
UNASSIGNED = rf"[\p{{Cn}}--[{RESERVED}{UNDRAWN}{PRIVATE}]]"
_BITS_PER_THOUSAND = 20
_COMMON_BITS, _RARE_BITS = 3, 12
# What pasting and machine translation leave behind.
_COMMON = frozenset([*"\xa0\xad\u2009\u200b\u200e\u200f\u202f\ufeff", "\u200b\u200b", "\xa0\xa0"])
# This many are past the budget of even the largest message, so counting stops here.
_MOST_SLIPS = 50_000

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
    # Writers of German mark where a long compound may break.
    rf"(?<=\p{{Latin}}{{2}})\xad(?=\p{{Latin}}{{2}})(?=(?<=(?=(?:\p{{Latin}}\xad?){{14}})\b{_HYPHENATED}{{3,80}}))",
    # In mathematics, function application and multiplication.
    r"\u2061(?=\()|(?<!\p{L}{2})\u2062(?!\p{L}{2})",
)
# Editors indent with any mixture of tabs and spaces, and web pages with no-break spaces.
_INDENT = rf"(?<![^\n])(?:[ \t]{{2,}}+(?!{BLANK})|[ \xa0]{{2,}}+)"
_DIRECTION_MARKS = "\u200e\u200f\u061c"
# A right-to-left mark reorders a line if no letter comes before it, or a number or another mark follows.
_REORDERS = (
    r"(?m)^[^\p{L}\n\u200e\u200f\u061c]*+\K[\u200f\u061c](?=[^\n\p{L}]*+\p{Latin})"
    r"|[\u200f\u061c](?=[^\n\p{L}\d\u200e\u200f\u061c]*+\d|[^\n\p{L}\d\u200e\u200f\u061c]{2,}+[\u200f\u061c])"
)
_LATIN_WORD = r"\p{Latin}{2}"
_LEAST_SHARE = 0.05
_ALLOWED = rf"{_INDENT}|(?:{'|'.join(_USED_IN_LATIN)})(?!{_SUSPECT})"
_IN_A_FOREIGN_WORD = (
    rf"(?![{_MARKS}\xad])(?:(?:{_EXPLANATIONS})|{_FAMILIES[VARIANT]})(?!{_SUSPECT})"
    rf"|(?<={_MONGOLIAN})\u202f(?={_MONGOLIAN})"
)

# Other scripts have no budget for slips, but none needs many of these.
_HAN_OR_KANA = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]"
_RARITY = (
    rf"(?=[{PRIVATE}{ODD_BLANKS}\u200b{SELECTORS}\p{{Cn}}])(?:"
    rf"(?:{_ALLOWED}|(?<=\p{{Braille}})\u2800|\u202f(?={_MONGOLIAN}))(*SKIP)(*FAIL)"
    rf"|[{PRIVATE}{RESERVED}[[{ODD_BLANKS}]--[\xa0\u3000]]]++"
    rf"|(?<={_HAN_OR_KANA})\u200b++|\u200b++(*SKIP)(?={_HAN_OR_KANA})|(?<=\p{{Han}})[{SELECTORS}]++)"
)
_IDLE = (
    r"\u200d(?:(?<=\p{Arabic}.)|(?=\p{Arabic}))"
    rf"|[{_MARKS}](?<={_RTL_LETTER}{_NEUTRAL}{{0,3}}.)(?={_NEUTRAL}{{0,3}}{_RTL_LETTER})"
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
        return self.number == _MOST_SLIPS


def slips_in(text: str) -> Slips | None:
    """Runs of invisible characters that stand in Latin text, and that Latin writing does not explain."""
    runs = _slips(text)
    if not runs:
        return None
    bits = sum(_COMMON_BITS if run[0] in _COMMON else _RARE_BITS * _symbols(run[0]) for run in runs)
    return Slips(len(runs), bits, runs[0].start(), runs[-1].end())


def _slips(text: str) -> list["regex.Match[str]"]:
    is_latin = compiled(_LATIN_WORD).search(text) is not None
    # Writers of Hebrew and Arabic put direction marks round the code and the numbers that they quote.
    allows_marks = any(mark in text for mark in _DIRECTION_MARKS) and (
        not is_latin or _is_written_in(_RTL_LETTER, text)
    )
    is_foreign = not is_latin or _is_written_in(_OTHER_SCRIPT, text)
    runs = list(islice(compiled(_slip_pattern(allows_marks, is_foreign)).finditer(text), _MOST_SLIPS))
    # A few quoted words may have their own joiners. Beside a slip those count too, or each would add to it.
    is_quoting = all(compiled(_IN_A_FOREIGN_WORD).match(text, run.start()) for run in runs)
    return [] if is_quoting and len(runs) < _MOST_SLIPS else runs


def _is_written_in(letter: str, text: str) -> bool:
    """Whether enough of the text's letters are of this class that it does more than quote a word."""
    some = len(compiled(f"[^{letter}]++").sub("", text))
    return some > 0 and some >= _LEAST_SHARE * len(compiled(r"\P{L}++").sub("", text))


@functools.cache
def _slip_pattern(allows_marks: bool, is_foreign: bool) -> str:
    allowed = _ALLOWED
    if allows_marks:
        allowed += rf"|(?!{MIXED_RUN})[{_SUSPECT}--[{_DIRECTION_MARKS}]]*+[{_DIRECTION_MARKS}]{_SUSPECT}*+"
    in_latin = rf"(?<!{_OTHER_SCRIPT}\P{{L}}{{1,20}})(?!\P{{L}}{{0,20}}?{_OTHER_SCRIPT})" * is_foreign
    slip = rf"(?P<run>{MIXED_RUN}|{_SUSPECT}++)(*SKIP){in_latin}"
    return rf"(?=[ \t{_SUSPECT}])(?:(?:{allowed})(*SKIP)(*FAIL)|{slip})"


def _symbols(run: str) -> int:
    """One character that is repeated, as by a key held down, counts once."""
    return len(run) if run.strip(run[0]) else 1


def is_past_budget(slips: list[Slips], length: int) -> bool:
    """Whether these are more than chance explains, in an item of `length` characters."""
    number = sum(some.number for some in slips)
    length = max(length, number)
    places = (
        math.lgamma(length + 1) - math.lgamma(number + 1) - math.lgamma(length - number + 1)
    ) / math.log(2)
    return places + sum(some.bits for some in slips) > _BITS_PER_THOUSAND * max(1, length / 1000)


def rarities_in(text: str) -> list[tuple[int, int]]:
    """Runs of private characters, rare spaces, U+200B or selectors at an ideograph, and idle marks."""
    # A direction mark has no use in a script that reads from the left.
    has_idle_marks = (
        any(mark in text for mark in _DIRECTION_MARKS)
        and _is_written_in(_OTHER_SCRIPT, text)
        and not _is_written_in(_RTL_LETTER, text)
    )
    return _spans(_RARITY + f"|[{_DIRECTION_MARKS}]++" * has_idle_marks, text)


def no_break_spaces_in(text: str) -> list[tuple[int, int]]:
    """Those that are not at a number or at punctuation."""
    return _spans(_NO_BREAK, text) if "\xa0" in text else []


def idle_in_right_to_left(text: str) -> list[tuple[int, int]]:
    """Direction marks inside it, and U+200D at an Arabic letter, which only abbreviations need."""
    return _spans(_IDLE, text) if any(each in text for each in f"\u200d{_DIRECTION_MARKS}") else []


def _spans(pattern: str, text: str) -> list[tuple[int, int]]:
    return [run.span() for run in islice(compiled(pattern).finditer(text), _MOST_SLIPS)]


def reorderings_in(text: str) -> Iterator[TextFinding]:
    """Right-to-left marks that change the order of a line with no right-to-left letter in it."""
    for line in re.finditer(r"[^\n]+", text):
        mark = compiled(_REORDERS).search(line[0])
        if mark and compiled(_LATIN_WORD).search(line[0]) and not compiled(_RTL_LETTER).search(line[0]):
            what = Escaped(f"a direction mark that reorders Latin text (U+{ord(mark[0]):04X})")
            yield TextFinding(
                "invisible-pattern", what, line.start() + mark.start(), line.start() + mark.end()
            )


def accepted_in(text: str) -> set[int]:
    """The offsets of the undrawn characters and odd blanks that the writing round them explains."""
    used = re.finditer(rf"[{OTHER_UNDRAWN}]|(?<!{BLANK})[\xa0\u2009\u202f\u3000](?!{BLANK})", text)
    offsets = {match.start() for match in used}
    offsets.update(at for flag in re.finditer(FLAG, text) for at in range(flag.start() + 1, flag.end()))
    for run in unexplained(text):
        if run.family in (STRAY, SLOPPY):
            offsets.difference_update(range(run.start, run.end))
    for slip in _slips(text):
        offsets.difference_update(range(*slip.span()))
    return offsets
