"""Characters that are drawn, but not so that a person can tell what they are.

Whether one is disguised depends on its neighbours, so that ordinary text in any script has none.
Importing this module loads `regex` and its tables, which ASCII text never needs.
"""

import unicodedata
from collections.abc import Iterator

import regex

from facevalue._base.characters import TOWER, UNDRAWN
from facevalue._base.scripts import prototype

_MARK = rf"[[\p{{Mn}}\p{{Me}}]--[{UNDRAWN}]]"
_ACCENT = r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20f0\ufe20-\ufe2f]"
_FOREIGN = r"[[\p{L}\p{Nd}]--[\p{Latin}\p{Common}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_DISGUISED = regex.compile(
    "|".join(
        [
            # Unassigned, the Kelvin sign and the Greek question mark.
            r"[\p{Cn}\u212a\u037e]++",
            # Marks that pile up, that are drawn on top of each other, or that have nothing to stand on.
            rf"{_MARK}{{{TOWER},}}+|{_ACCENT}{{4,}}+|({_MARK})\1++|(?<![^\n]){_MARK}++",
            rf"(?<=\p{{Latin}}){_FOREIGN}{{1,2}}(?=\p{{Latin}})",
        ]
    ),
    regex.VERSION1,
)
_ACCENTED = regex.compile(rf"(?<=[\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}]){_ACCENT}")
# The alphabets that have enough letters like ours to write a word with.
_COUSIN = regex.compile(
    r"[[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}]&&\p{L}]", regex.VERSION1
)
_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}\p{M}]++")
_LATIN = regex.compile(r"\p{Latin}")
_SYMBOL = regex.compile(r"[\u03b1-\u03be\u03c0-\u03c9]")


def disguised_in(text: str) -> set[int]:
    """The offsets of the characters that must be spelled out."""
    offsets = {offset for match in _DISGUISED.finditer(text) for offset in range(*match.span())}
    # An accent that is a character of its own, where Unicode has one for the accented letter.
    pairs = ((match.start(), text[match.start() - 1 : match.end()]) for match in _ACCENTED.finditer(text))
    offsets.update(offset for offset, pair in pairs if not unicodedata.is_normalized("NFC", pair))
    offsets.update(_passing_for_latin(text))
    return offsets


def _passing_for_latin(text: str) -> Iterator[int]:
    cousins = set(_COUSIN.findall("".join(set(text))))
    twins = {letter for letter in cousins if prototype(letter).isascii() and prototype(letter).isalpha()}
    unmistakable = cousins - twins
    for word in _WORD.finditer(text) if twins else ():
        if twins.isdisjoint(word[0]) or not unmistakable.isdisjoint(word[0]) or _SYMBOL.fullmatch(word[0]):
            continue
        # Russian has words that are all twins, but not whole texts.
        if not unmistakable or _LATIN.search(word[0]):
            yield from (word.start() + at for at, letter in enumerate(word[0]) if letter in twins)
