"""Which invisible characters real writing explains.

An undrawn character is judged by its immediate neighbours. Every class here is a Unicode property, so
the rules hold for scripts that nobody tried.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from facevalue._base.characters import (
    OTHER_UNDRAWN,
    SELECTORS,
    UNDRAWN,
    as_tags,
    compiled,
)


class Family(enum.StrEnum):
    """The kinds of run that writing does not fully explain.

    One run of the last three kinds is innocent, but a series of them can carry data.
    """

    STRAY = enum.auto()  # Nothing explains it.
    SLOPPY = enum.auto()  # One character would be explained, and it is repeated.
    MARK = enum.auto()  # A direction mark, far from right-to-left text.
    STYLE = enum.auto()  # A selector for text or emoji style.
    VARIANT = enum.auto()  # A selector for a variant of a glyph.


_NEEDLESS = frozenset([Family.STRAY, Family.SLOPPY])


class Run(NamedTuple):
    """Undrawn characters side by side."""

    family: Family
    characters: str
    start: int
    base: str  # The character before it.
    gap: int  # From the run before it, or from the start of its string.
    is_crowded: bool  # Whether its word has another undrawn character.

    @property
    def end(self) -> int:
        """The offset after its last character."""
        return self.start + len(self.characters)

    @property
    def is_needless(self) -> bool:
        """Whether the text would be drawn the same without it."""
        return self.family in _NEEDLESS


# TAG characters and bidi controls have rules of their own, and are left out here.
_UNDRAWN = f"[{OTHER_UNDRAWN}]"

# England, Scotland and Wales: the only TAG sequences that Unicode recommends, each a fixed string.
FLAG = "\U0001f3f4(?:{})".format("|".join(as_tags(f"{region}\x7f") for region in ("gbeng", "gbsct", "gbwls")))


def _drawn(members: str) -> str:
    """A class of these characters, less the undrawn ones."""
    return f"[[{members}]--[{UNDRAWN}]]"


def _beside(neighbour: str) -> str:
    """A pattern for one character that has this neighbour on either side."""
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
NEUTRAL = rf"[^\p{{L}}{UNDRAWN}]"
MONGOLIAN = _drawn(r"\p{Mongolian}")
DIRECTION_MARKS = "\u200e\u200f\u061c"
_PICTURE = r"\p{Extended_Pictographic}(?:\p{Emoji_Modifier}|\ufe0f)?"
# The kinds of character that have standardized variants, besides Han and Mongolian.
_HAS_VARIANTS = (
    r"[0\p{Sm}\p{Pi}\p{Pf}\p{Myanmar}\p{Phags_Pa}\p{Manichaean}\p{Egyptian_Hieroglyphs}"
    r"[\p{Math}&&\p{L}][[\p{ea=F}\p{ea=W}]&&[\p{P}\p{Nd}]]]"
)

# Writing does not put an undrawn character after one letter and again after the next. A payload does.
# This holds where no undrawn character stands before the previous letter.
_SPARSE = f"(?<!{_UNDRAWN}.)"
# Some scripts do need two so close together. This holds unless both of the last two letters follow one.
_NO_CHAIN = f"(?<!{_UNDRAWN}.{_UNDRAWN}.)"
# This holds where no undrawn character comes next.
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
    DIRECTION_MARKS: [
        rf"{_SPARSE}(?<={_RIGHT_TO_LEFT}{NEUTRAL}{{0,3}}).(?!{NEUTRAL}{{0,3}}{_RIGHT_TO_LEFT})",
        rf"{_SPARSE}(?<!{_UNDRAWN}|{_RIGHT_TO_LEFT}{NEUTRAL}{{0,3}}).(?={NEUTRAL}{{0,3}}{_RIGHT_TO_LEFT})",
        # Number formats put two before a sign.
        rf"(?<!{_UNDRAWN}|\p{{L}})[\u200f\u061c]\u200e(?=[-+\u2212]\d)",
    ],
    # In mathematics, function application and multiplication.
    r"\u2061": [r"(?<=[\p{L}\d]).(?=\()"],
    r"\u2062": [r"(?<=[\p{L}\d)])(?<!\p{L}{2}).(?=[\p{L}(])(?!\p{L}{2})"],
    # Hyphenation leaves at least two letters on each side. Ideographs are not hyphenated.
    r"\xad": [rf"(?<={_LETTER}{{2}})(?<!\p{{Han}}).(?={_LETTER}{{2}})"],
    r"\ufeff": [r"\A."],
    r"\u180b-\u180d\u180f": [rf"{_NO_CHAIN}(?<={MONGOLIAN}).[\u180e\u200c\u200d]?"],
    r"\u180e": [rf"{_NO_CHAIN}{_beside(MONGOLIAN)}"],
    # Fillers stand in for the missing part of a Hangul syllable.
    r"\u115f": [r".(?=[\p{hst=V}--\u1160])"],
    r"\u1160": [r"(?<=[\p{hst=L}--\u115f])."],
    r"\u034f": [rf"{_SPARSE}{_beside(_ACCENT)}"],
    r"\U0001bca0-\U0001bca3": [rf"{_NO_CHAIN}(?<=\p{{Duployan}}).(?=\p{{Duployan}})"],
}

_FAMILIES = {
    Family.STYLE: rf"[\ufe0e\ufe0f](?<=\p{{Emoji}}.)(?![{SELECTORS}])",
    Family.VARIANT: rf"(?:[\ufe00-\ufe02\U000e0100-\U000e011f](?<=\p{{Han}}.)"
    rf"|[\ufe00-\ufe06](?<={_HAS_VARIANTS}.)){_ALONE}",
    Family.MARK: f"[{DIRECTION_MARKS}]{_ALONE}",
    # Typed more than once, where once would have been right.
    Family.SLOPPY: rf"(?!.{_ALONE})(?:(?<={_UNSPACED}\s?)\u200b{{2,8}}|(?<={_JOINS}\s?)\u200c{{2,8}}"
    rf"|(?<={_VIRAMA})[\u200c\u200d]{{2,3}}"
    rf"|(?<={MONGOLIAN}\s?)(?P<key>[\u180b-\u180f])(?P=key){{1,7}}){_ALONE}",
    Family.STRAY: f"{_UNDRAWN}+",
}

_ANY_EXPLAINED = "|".join(f"(?=[{members}])(?:{'|'.join(ways)})" for members, ways in _EXPLAINED.items())
_ANY_FAMILY = "|".join(f"(?P<{family}>{pattern})" for family, pattern in _FAMILIES.items())
# It matches every undrawn character. The name of the group is the family, and an explained one has none.
_CLASSIFY = f"(?s)(?={_UNDRAWN})(?:(?:{_ANY_EXPLAINED}){_ALONE}|{_ANY_FAMILY})"

# One character that belongs to the writing round it.
PART_OF_WRITING = f"(?:{_ANY_EXPLAINED})|{_FAMILIES[Family.VARIANT]}"


def unexplained(text: str) -> Iterator[Run]:
    """The runs of undrawn characters that are not plainly part of the writing around them."""
    # U+FE0F follows many emoji. It can be a digit only if the text also has U+FE0E as the other digit.
    family_of_group: dict[str | None, Family] = {family.value: family for family in Family}
    if "\ufe0e" not in text:
        del family_of_group[Family.STYLE]

    last_run_end = 0
    last_undrawn_end = None
    for match in compiled(_CLASSIFY).finditer(text):
        start, end = match.span()
        family = family_of_group.get(match.lastgroup)
        if family:
            is_crowded = last_undrawn_end is not None and _is_crowded(
                family, text, last_undrawn_end, start, end
            )
            base = text[start - 1 : start]
            gap = start - last_run_end
            yield Run(family, text[start:end], start, base, gap, is_crowded)
            last_run_end = end
        last_undrawn_end = end


def _is_crowded(family: Family, text: str, last_undrawn_end: int, start: int, end: int) -> bool:
    """Whether the run from `start` to `end` is in the same word as the undrawn character before it."""
    between = text[last_undrawn_end:start]
    # Emoji often stand side by side, each with its selector.
    if " " in between or family is Family.STYLE:
        return False
    # Ideographs have no spaces between their words, so only a few of them count as one word.
    if family is Family.VARIANT:
        return len(between) <= 3 and between.isalpha()
    # Data may be put after each character in turn. For a stray, that includes emoji and other symbols.
    if len(between) == 1:
        return between.isalnum() or (family is Family.STRAY and not between.isascii())
    # Anything but letters ends a word, and a long series of letters is more than one word.
    if len(between) > 12 or not between.isalpha():
        return False

    after = text[end : end + 1]
    if after.isalpha():
        is_a_break_in_camel_case = between[-1].islower() and after.isupper()
        return not is_a_break_in_camel_case
    # The run ends its word. It does not count if the other one begins the word, so that they enclose it.
    other = last_undrawn_end - 1
    before_other = text[other - 1 : other]
    return before_other.isalpha()
