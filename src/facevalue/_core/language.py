"""Which undrawn characters real writing explains, judged by their immediate neighbours.

Every class here is a Unicode property, so the rules hold for scripts that nobody tried. Importing
this module loads `regex` and its tables, which text with no undrawn character never needs.
"""

from collections.abc import Iterator

import regex

from facevalue._core.characters import OTHER_UNDRAWN, SELECTORS, UNDRAWN
from facevalue._core.payloads import Family, Run

_UNDRAWN = f"[{OTHER_UNDRAWN}]"


def _drawn(members: str) -> str:
    return f"[[{members}]--[{UNDRAWN}]]"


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
_MARK = r"[\u200e\u200f\u061c]"
_PICTURE = r"\p{Extended_Pictographic}(?:\p{Emoji_Modifier}|\ufe0f)?"
# The kinds of character that have standardized variants, besides Han and Mongolian.
_HAS_VARIANTS = (
    r"[0\p{Sm}\p{Pi}\p{Pf}\p{Myanmar}\p{Phags_Pa}\p{Manichaean}\p{Egyptian_Hieroglyphs}"
    r"[\p{Math}&&\p{L}][[\p{ea=F}\p{ea=W}]&&[\p{P}\p{Nd}]]]"
)

# Writing does not put an undrawn character after letter upon letter. A payload has to.
_SPARSE = f"(?<!{_UNDRAWN}.)"
_NO_CHAIN = f"(?<!{_UNDRAWN}.{_UNDRAWN}.)"
_ALONE = f"(?!{_UNDRAWN})"

_EXPLAINED = [
    # Joiners. Between two letters that join anyway, U+200D does nothing.
    rf"{_NO_CHAIN}(?<={_VIRAMA})[\u200c\u200d]",
    rf"{_NO_CHAIN}(?<={_BRAHMIC})[\u200c\u200d](?={_VIRAMA})",
    rf"{_SPARSE}(?:(?<={_JOINS})\u200c|\u200c(?={_JOINS}))",
    rf"{_SPARSE}(?!(?<={_CURSIVE}).{_CURSIVE})(?:(?<={_JOINS})\u200d|\u200d(?={_JOINS}))",
    rf"{_SPARSE}(?:(?<={_UNSPACED})\u200b|\u200b(?={_UNSPACED}))",
    # Emoji join in pairs. Only people form longer chains, of four at most.
    rf"(?<={_PICTURE})(?<!\u200d{_PICTURE})\u200d(?=\p{{Extended_Pictographic}})",
    rf"(?<=(?<!\u200d)(?=\p{{Emoji_Modifier_Base}}){_PICTURE}(?:\u200d{_PICTURE}){{1,2}})"
    r"\u200d(?=\p{Extended_Pictographic})",
    # A direction mark at the edge of right-to-left text.
    rf"{_SPARSE}(?<!{_UNDRAWN})(?:(?<={_RIGHT_TO_LEFT}{_NEUTRAL}{{0,3}}){_MARK}"
    rf"|{_MARK}(?={_NEUTRAL}{{0,3}}{_RIGHT_TO_LEFT}))",
    # Hyphenation leaves at least two letters on each side.
    rf"(?<={_LETTER}{{2}})\xad(?={_LETTER}{{2}})",
    r"\A\ufeff",
    rf"{_NO_CHAIN}(?<={_MONGOLIAN})(?:[\u180b-\u180d\u180f][\u180e\u200c\u200d]?|\u180e)",
    rf"{_NO_CHAIN}\u180e(?={_MONGOLIAN})",
    # Fillers stand in for the missing part of a Hangul syllable.
    r"\u115f(?=[\p{hst=V}--\u1160])|(?<=[\p{hst=L}--\u115f])\u1160",
    rf"{_SPARSE}(?:(?<={_ACCENT})\u034f|\u034f(?={_ACCENT}))",
    r"(?<=\p{Duployan})[\U0001bca0-\U0001bca3](?=\p{Duployan})",
]

_FAMILIES = {
    Family.STYLE: rf"(?<=\p{{Emoji}})[\ufe0e\ufe0f](?![{SELECTORS}])",
    Family.VARIANT: rf"(?:(?<=\p{{Han}})[\ufe00-\ufe02\U000e0100-\U000e011f]"
    rf"|(?<={_HAS_VARIANTS})[\ufe00-\ufe06]){_ALONE}",
    Family.MARK: f"{_MARK}{_ALONE}",
    # A key pressed more than once, where once would have been right.
    Family.SLOPPY: rf"(?:(?<={_UNSPACED}\s?)\u200b{{2,8}}|(?<={_JOINS}\s?)\u200c{{2,8}}"
    rf"|(?<={_VIRAMA})[\u200c\u200d]{{2,3}}|(?<={_MONGOLIAN}\s?)(?P<key>[\u180b-\u180f])(?P=key){{1,7}}){_ALONE}",
    Family.STRAY: f"{_UNDRAWN}+",
}

_CLASSIFY = regex.compile(
    f"(?={_UNDRAWN})(?:(?:{'|'.join(_EXPLAINED)}){_ALONE}|"
    + "|".join(f"(?P<{family.name}>{pattern})" for family, pattern in _FAMILIES.items())
    + ")",
    regex.VERSION1 | regex.DOTALL,
)


def unexplained(text: str) -> Iterator[Run]:
    """The runs of undrawn characters that are not plainly part of the writing around them."""
    # With no U+FE0E to alternate with, the selector that every other emoji carries is just that.
    one_style = "\ufe0e" not in text
    previous = None
    for match in _CLASSIFY.finditer(text):
        if match.lastgroup is None or (one_style and match.lastgroup == "STYLE"):
            continue
        start, end = match.span()
        between = "" if previous is None else text[previous:start]
        family = Family[match.lastgroup]
        yield Run(
            family,
            match[0],
            start,
            text[start - 1 : start],
            len(between),
            _crowds(family, between, text, end),
        )
        previous = end


def _crowds(family: Family, between: str, text: str, end: int) -> bool:
    """Whether a run breaks a word that the run before it broke too. A break in camelCase does not count."""
    if family is Family.STYLE or family is Family.SLOPPY:
        return False
    if family is Family.VARIANT:
        return len(between) <= 3 and between.isalpha()
    if len(between) == 1:
        return between.isalnum() or (family is Family.STRAY and not between.isascii())
    after = text[end : end + 1]
    is_camel = between[-1:].islower() and after.isupper()
    return len(between) <= 12 and between.isalpha() and after.isalpha() and not is_camel
