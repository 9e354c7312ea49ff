"""Which undrawn characters real writing explains, judged by their immediate neighbours.

Every class here is a Unicode property, so the rules hold for scripts that nobody tried. Importing
this module loads `regex` and its tables, which text with no undrawn character never needs.
"""

from collections.abc import Iterator

import regex

from facevalue._base.characters import OTHER_UNDRAWN, SELECTORS, UNDRAWN
from facevalue._rules.payloads import MARK, SLOPPY, STRAY, STYLE, VARIANT, Run

_UNDRAWN = f"[{OTHER_UNDRAWN}]"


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
_CLASSIFY = regex.compile(
    f"(?={_UNDRAWN})(?:(?:{_EXPLANATIONS}){_ALONE}|"
    + "|".join(f"(?P<{family}>{pattern})" for family, pattern in _FAMILIES.items())
    + ")",
    regex.VERSION1 | regex.DOTALL,
)


def unexplained(text: str) -> Iterator[Run]:
    """The runs of undrawn characters that are not plainly part of the writing around them."""
    # U+FE0F follows many emoji. It can be a digit only if the text also has U+FE0E as the other digit.
    one_style = "\ufe0e" not in text
    last_run, last_undrawn = 0, None
    for match in _CLASSIFY.finditer(text):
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
