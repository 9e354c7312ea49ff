"""Characters that are drawn, but can pass for others, by Unicode's security data (UTS #39).

Whether a character is disguised depends on its neighbours, so ordinary text in any script has none.
The tables take longer to load than a listing takes to check, so they load only for text that is not ASCII.
"""

import functools
import re
import unicodedata
from collections.abc import Iterator

from facevalue._base.characters import TOWER, UNDRAWN, compiled

_MARK = rf"[[\p{{Mn}}\p{{Me}}]--[{UNDRAWN}]]"
_ACCENT = r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20f0\ufe20-\ufe2f]"
_FOREIGN = r"[[\p{L}\p{Nd}]--[\p{Latin}\p{Common}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_DISGUISED = "|".join(
    [
        # Unassigned code points, the Kelvin sign and the Greek question mark.
        r"[\p{Cn}\u212a\u037e]++",
        # Marks that pile up, that are drawn on top of each other, or that have nothing to stand on.
        rf"{_MARK}{{{TOWER},}}+|{_ACCENT}{{4,}}+|({_MARK})\1++|(?<![^\n]){_MARK}++",
        # One or two letters of another script, inside a Latin word.
        rf"(?<=\p{{Latin}}){_FOREIGN}{{1,2}}(?=\p{{Latin}})",
    ]
)
_ACCENTED = rf"(?<=[\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}]){_ACCENT}"
# The alphabets in which a whole word can look Latin.
_NEAR_LATIN = r"\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}"
# One small Greek letter alone is a symbol, as in a formula. Omicron is left out, since it looks like "o".
_GREEK_SYMBOL = r"[\u03b1-\u03be\u03c0-\u03c9]"

# These scripts are written with no space round a Latin word, or belong to no script.
_MIX_FREELY = frozenset(["COMMON", "INHERITED", "HAN", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "THAI"])
# A word ends at a space, or at any ASCII character that is not a letter.
_WORD_OF_A_NAME = r"[^\x00-@\[-`{-\x7f\s]+"


def disguised_in(text: str) -> set[int]:
    """The offsets of the characters that must be spelled out."""
    offsets = set(_passing_for_latin(text))
    for match in compiled(_DISGUISED).finditer(text):
        offsets.update(range(*match.span()))
    # A separate accent looks the same as the single character that Unicode has for the accented letter.
    for accent in compiled(_ACCENTED).finditer(text):
        with_its_letter = text[accent.start() - 1 : accent.end()]
        if not unicodedata.is_normalized("NFC", with_its_letter):
            offsets.add(accent.start())
    return offsets


def _passing_for_latin(text: str) -> Iterator[int]:
    """The offsets of Cyrillic, Greek and similar letters in words that look wholly Latin."""
    letters = set(compiled(rf"[[{_NEAR_LATIN}]&&\p{{L}}]").findall("".join(set(text))))
    twins = {letter for letter in letters if prototype(letter).isascii() and prototype(letter).isalpha()}
    if not twins:
        return
    unmistakable = letters - twins
    for match in compiled(rf"[\p{{Latin}}{_NEAR_LATIN}\p{{M}}]++").finditer(text):
        word = match[0]
        looks_latin = not twins.isdisjoint(word) and unmistakable.isdisjoint(word)
        if not looks_latin or re.fullmatch(_GREEK_SYMBOL, word):
            continue
        # Some Russian words look wholly Latin. They are left alone if the text is plainly Russian elsewhere.
        if unmistakable and not compiled(r"\p{Latin}").search(word):
            continue
        for offset, letter in enumerate(word, match.start()):
            if letter in twins:
                yield offset


def skeleton(name: str) -> str:
    """A form that is equal for two names that look the same."""
    if not name.isascii():
        drawn = re.sub(f"[{UNDRAWN}]", "", unicodedata.normalize("NFKD", name))
        name = unicodedata.normalize("NFKD", "".join(map(prototype, drawn)))
    # `prototype` leaves ASCII alone, so the look-alikes within ASCII are replaced here.
    return name.replace("m", "rn").replace("I", "l").replace("1", "l").replace("|", "l").replace("0", "O")


@functools.lru_cache(maxsize=4096)
def prototype(character: str) -> str:
    """The character, or characters, that stand for all those which look like this one."""
    if character.isascii():
        return character
    from confusable_homoglyphs.confusables import confusables_data

    # The table lists each pair both ways: a prototype has all its twins, and a twin has its prototype.
    # It wraps right-to-left characters in U+200E.
    twins = confusables_data.get(character) or confusables_data.get(f"\u200e{character}\u200e", ())
    if len(twins) != 1:  # It has no twin, or it is the prototype of several.
        return character
    twin: str = twins[0]["c"]
    # If two characters are each other's only twin, the table does not say which is the prototype.
    if len(confusables_data.get(twin, ())) == 1:
        return min(twin.strip("\u200e"), character)
    return twin.strip("\u200e")


@functools.lru_cache(maxsize=4096)
def script_of(character: str) -> str:
    """Such as "LATIN" or "CYRILLIC"."""
    from confusable_homoglyphs.categories import alias

    return str(alias(character))


def mixes_scripts(name: str) -> bool:
    """Whether one word of the name has letters of two scripts."""
    if name.isascii():
        return False
    for word in set(re.findall(_WORD_OF_A_NAME, name)):
        scripts = {script_of(letter) for letter in set(word)}
        if len(scripts - _MIX_FREELY) > 1:
            return True
    return False
