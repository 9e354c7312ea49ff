"""A quick way past honest text, which is nearly all text.

The gate may stop a string that is innocent. It never passes one that a rule would fire on, and a
property test holds it to that.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

from facevalue._base import limits
from facevalue._base.characters import CONTROLS, LINE_SEPARATORS, UNDRAWN, WIDE_BLANKS

_SCALARS = frozenset([int, float, bool, type(None)])
# Past this many suspects it is quicker to meet them one at a time.
_MOST_SORTED = 20_000

# Patterns are compiled on first use, since a host waits for the proxy to start.
_compiled = functools.cache(re.compile)

_UNUSUAL = rf"[{UNDRAWN}{CONTROLS}{LINE_SEPARATORS}{WIDE_BLANKS}\r]"
# The bytes that an unusual character begins with in UTF-8, and how many follow. U+061C is left out,
# because it shares its first byte with half of Arabic.
_FIRST_BYTES = {
    **dict.fromkeys({*range(32), 0x7F} - {*b"\t\n"}, 0),
    **dict.fromkeys(b"\xc2\xcd", 1),
    **dict.fromkeys(b"\xe1\xe2\xe3\xed\xef", 2),
    **dict.fromkeys(b"\xf0\xf3", 3),
}
_OTHER_BYTES = bytes(set(range(256)) - set(_FIRST_BYTES))

# Three unusual characters are in honest text all the time. These find the uses that need a closer
# look, so that the rest need no Unicode tables. The classes are subsets of those in `language`.
PERSIAN = r"[\u0622-\u063a\u0641-\u064a\u067e\u0686\u0698\u06a9\u06af\u06cc]"
EMOJI = (
    r"[0-9\u2139\u2194-\u2199\u23e9-\u23f3\u23f8-\u23fa\u25b6\u2600-\u2604\u2611\u263a\u2692-\u2697\u2699"
    r"\u26a0\u26a1\u2702\u2705\u2708-\u270d\u270f\u2714\u2716\u2744\u2764\u27a1\u2b05-\u2b07\u2b50"
    r"\U0001f324-\U0001f393\U0001f39e-\U0001f3f0\U0001f3f7-\U0001f4fd\U0001f5c2-\U0001f5c4"
    r"\U0001f5d1-\U0001f5d3\U0001f5a5\U0001f5bc\U0001f5fa-\U0001f64f\U0001f6e0-\U0001f6e5]"
)
_ODD_USE = {
    "\r": r"\r(?!\n)",
    "\u200c": rf"(?s)\u200c(?!(?<!\u200c..)(?:(?<={PERSIAN}.)(?!\u200c)|(?<!\u200c.){PERSIAN}))",
    "\ufe0f": rf"\ufe0f(?<!{EMOJI}.)",
}

_MANY_BLANK_LINES = re.compile(r"\n(?:[ \t\r]*+\n){9}")
_TABBED = re.compile(r"\t[ \t]{39}|\t(?<=[ \t]{40})")


def is_plain(text: str) -> bool:
    unusual = unusual_in(text)
    # Two undrawn characters are an alphabet.
    if "\u200c" in unusual and "\ufe0f" in unusual:
        return False
    return not any(_is_odd(character, text) for character in unusual) and not may_hold_markup(text)


def may_hold_markup(text: str) -> bool:
    """It misses nothing, unless the text has undrawn characters or unusual blanks."""
    return (
        ("<" in text and "<!--" in text)
        or ("]" in text and "]:" in text)
        or " " * 80 in text
        or ("\t" in text and _TABBED.search(text) is not None)
        or ("\n" in text and _MANY_BLANK_LINES.search(text) is not None)
    )


def unusual_in(text: str) -> set[str]:
    """The distinct undrawn characters, controls and odd blanks."""
    if len(text) < 200:
        is_usual = text.isascii() and text.isprintable()
        return set() if is_usual else set(_compiled(_UNUSUAL).findall(text))
    data = text.encode("utf-8", "surrogatepass")
    candidates = {"\u061c".encode()} if "\u061c" in text else set()
    for first in set(data.translate(None, _OTHER_BYTES)):
        candidates.update(_compiled(b"(?s)\\x%02x.{%d}" % (first, _FIRST_BYTES[first])).findall(data))
    if not candidates:
        return set()
    return set(_compiled(_UNUSUAL).findall(b"".join(candidates).decode("utf-8", "surrogatepass")))


def _is_odd(character: str, text: str) -> bool:
    return character not in _ODD_USE or _compiled(_ODD_USE[character]).search(text) is not None


def suspects_in(values: Iterable[object], depth: int) -> set[str] | None:
    """The keys and strings that are not plain, or None if the values need a careful walk."""
    strings: list[str] = []
    objects: list[dict[Any, Any]] = []
    level: list[Any] = list(values)
    while level:
        if depth >= limits.DEPTH:
            return None
        if depth > 24:
            # Nothing real is this deep. A value that contains itself would double at every level.
            level = list({id(value): value for value in level}.values())
        below: list[object] = []
        for value in level:
            kind = type(value)
            if kind is str:
                strings.append(value)
            elif kind is dict:
                objects.append(value)
                below += value.values()
            elif kind is list:
                below += value
            elif kind not in _SCALARS:
                return None
        level = below
        depth += 1
    # Keys repeat so much that it pays to read each one once.
    strings += set().union(*objects)
    try:
        joined = "|".join(strings)
    except TypeError:  # A key that is not a string.
        return None
    return _sort_out(strings, joined)


def _sort_out(strings: list[str], joined: str) -> set[str] | None:
    unusual = unusual_in(joined)
    odd = [character for character in unusual if _is_odd(character, joined)]
    if "\u200c" in unusual and "\ufe0f" in unusual:
        odd.append("\ufe0f")
    if len(odd) > 16:
        return None
    candidates = {text for character in odd for text in strings if character in text}
    if may_hold_markup(joined):
        candidates.update(filter(may_hold_markup, strings))
    return None if len(candidates) > _MOST_SORTED else {text for text in candidates if not is_plain(text)}
