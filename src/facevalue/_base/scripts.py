"""Letters that look like other letters, by Unicode's security data (UTS #39).

The tables take longer to load than a listing takes to check, so ASCII text never needs them.
"""

import functools
import re
import unicodedata

from facevalue._base.characters import UNDRAWN

# These scripts are written with no space round a Latin word, or belong to no script.
_MIX_FREELY = frozenset(["COMMON", "INHERITED", "HAN", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "THAI"])
_WORD = re.compile(r"[^\x00-@\[-`{-\x7f\s]+")


def skeleton(name: str) -> str:
    """A form that is equal for two names that look the same."""
    if not name.isascii():
        drawn = re.sub(f"[{UNDRAWN}]", "", unicodedata.normalize("NFKD", name))
        name = unicodedata.normalize("NFKD", "".join(map(prototype, drawn)))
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
    if len(twins) != 1:
        return character
    twin: str = twins[0]["c"]
    is_pair = len(confusables_data.get(twin, ())) == 1
    twin = twin.strip("\u200e")
    return min(twin, character) if is_pair else twin


@functools.lru_cache(maxsize=4096)
def script_of(character: str) -> str:
    """Such as "LATIN" or "CYRILLIC"."""
    from confusable_homoglyphs.categories import alias

    return str(alias(character))


def mixes_scripts(name: str) -> bool:
    """Whether one word of the name has letters of two scripts."""
    if name.isascii():
        return False
    return any(len(set(map(script_of, set(word))) - _MIX_FREELY) > 1 for word in set(_WORD.findall(name)))
