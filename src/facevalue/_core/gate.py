"""A quick way past honest text, which is nearly all text.

The gate may stop a string that is innocent. It never passes one that a rule would fire on, and a
property test holds it to that.
"""

import re
from collections.abc import Iterable
from typing import Any

from facevalue._core import limits
from facevalue._core.characters import CONTROLS, LINE_SEPARATORS, UNDRAWN, WIDE_BLANKS
from facevalue._core.markup import may_hold_markup

_SCALARS = frozenset([int, float, bool, type(None)])
_PLAIN_ASCII = bytes(range(0x20, 0x7F)) + b"\t\n"
_UNUSUAL = re.compile(f"[{UNDRAWN}{CONTROLS}{LINE_SEPARATORS}{WIDE_BLANKS}]")

# Persian has U+200C in every sentence. Inside a word it needs no Unicode tables to explain it.
_PERSIAN = r"[\u0621-\u064a\u067e\u0686\u0698\u06a9\u06af\u06cc]"
_ODD_NON_JOINER = re.compile(rf"\u200c(?!(?<={_PERSIAN}{_PERSIAN}.){_PERSIAN})")


def is_plain(text: str) -> bool:
    rest = text.encode("utf-8", "surrogatepass").translate(None, _PLAIN_ASCII)
    if rest:
        if b"\r" in rest and text.count("\r") != text.count("\r\n"):
            return False
        unusual = rest.decode("utf-8", "surrogatepass")
        if "\u200c" in unusual:
            if _ODD_NON_JOINER.search(text):
                return False
            unusual = unusual.replace("\u200c", "")
        if _UNUSUAL.search(unusual):
            return False
    return not may_hold_markup(text)


def suspects_in(values: Iterable[object], depth: int) -> set[str] | None:
    """The keys and strings that are not plain, or None if the values need a careful walk."""
    strings: list[str] = []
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
                strings += value
                below += value.values()
            elif kind is list:
                below += value
            elif kind not in _SCALARS:
                return None
        level = below
        depth += 1
    try:
        return _not_plain(strings)
    except TypeError:  # A key that is not a string.
        return None


def _not_plain(strings: list[str]) -> set[str]:
    if is_plain("|".join(strings)):
        return set()
    strings = list(set(strings))
    if len(strings) <= 8:
        return {text for text in strings if not is_plain(text)}
    step = len(strings) // 8 + 1
    return set().union(*(_not_plain(strings[at : at + step]) for at in range(0, len(strings), step)))
