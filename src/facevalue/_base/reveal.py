"""The one way out for server text: to a log, an exception, a terminal, a page or a file."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from facevalue._base.characters import (
    CONTROLS,
    HIEROGLYPH_CONTROLS,
    LINE_SEPARATORS,
    ODD_BLANKS,
    PRIVATE,
    UNDRAWN,
)

if TYPE_CHECKING:

    class Escaped(str):
        """Text that is fit to show: our own words, and outside text that has been through `reveal`.

        Whatever prints, logs, raises or draws takes this type. An f-string whose fields are `Escaped` or
        numbers will do, and so will a literal as an argument. Where mypy would infer `str`, write
        `Escaped("...")`, which is checked in the same way. `.ci/mypy_escaped.py` teaches this to mypy.
        """

        def __new__(cls, text: "Escaped", /) -> "Escaped": ...

else:
    Escaped = str

BLANK = Escaped("")

# The characters that a person cannot identify, whatever surrounds them.
UNSEEN = UNDRAWN + CONTROLS + LINE_SEPARATORS + ODD_BLANKS + PRIVATE + HIEROGLYPH_CONTROLS

# What `reveal` always marks, apart from a no-break space after a digit, as between a number and its unit.
_UNSEEN_CHARACTER = rf"[{UNSEEN}\t\n\r](?!(?<=\d\xa0)\S)"
# If a text already holds something shaped like a marker, its "<" is marked. Otherwise that text would give
# the same result as one that holds the real character.
_START_OF_A_FALSE_MARKER = r"<(?=U\+[0-9A-F]{4,6}>)"
_MARKED = f"{_UNSEEN_CHARACTER}|{_START_OF_A_FALSE_MARKER}"
# A run of unseen characters that begins at U+007F or above: `json` escapes the lower ones itself. The pattern
# tests that range first, because that is many times quicker than searching for `UNSEEN`.
_ESCAPED_IN_JSON = rf"[^\x00-\x7e](?<=[{UNSEEN}])[{UNSEEN}]*"


def marker(character: str) -> Escaped:
    """Such as `<U+200B>`."""
    return f"<U+{ord(character):04X}>"


def disguised(text: str) -> set[int]:
    """Where a drawn character needs a marker too, such as a Cyrillic letter in a Latin word."""
    if text.isascii():
        return set()
    from facevalue._base.disguises import disguised_in

    return disguised_in(text)


def reveal(text: str, /) -> Escaped:
    """Write as `<U+XXXX>` every character that draws nothing or passes for another, and leave the rest.

    The result is one line, and no two texts give the same one.
    """
    if text.isascii() and text.isprintable() and "<" not in text:
        return cast(Escaped, text)
    unseen = {match.start() for match in re.finditer(_MARKED, text)}
    characters = list(text)
    for offset in unseen | disguised(text):
        characters[offset] = marker(text[offset])
    return cast(Escaped, "".join(characters))


def reveal_again(text: str) -> Escaped:
    """`reveal`, for a message that was escaped and has since been stored or masked. Its markers stay."""
    return reveal(text).replace(f"{marker('<')}U+", "<U+")


def brief(text: str, limit: int = 120) -> Escaped:
    """`reveal`, for at most `limit` characters of the text, with a count of those that were cut."""
    if len(text) <= limit:
        return reveal(text)
    return f"{reveal(text[:limit])}... ({len(text) - limit:,} more characters)"


def names_of(names: Iterable[str], most: int = 8) -> Escaped:
    """A short list of names, each once, with a count of those that were left out."""
    distinct = list(dict.fromkeys(names))
    listed = Escaped(", ".join(brief(name, 60) for name in distinct[:most]))
    if len(distinct) <= most:
        return listed
    return f"{listed} and {len(distinct) - most:,} more"


def to_json(value: object, *, indent: int | None = None, sort_keys: bool = False) -> Escaped:
    """JSON in which visible text of any script is readable, and what draws nothing is escaped."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=sort_keys)
    if not text.isascii() or "\x7f" in text:
        text = re.sub(_ESCAPED_IN_JSON, _as_json_escapes, text)
    return cast(Escaped, text)


def _as_json_escapes(run: re.Match[str]) -> str:
    without_quotes = json.dumps(run[0])[1:-1]
    return without_quotes.replace("\x7f", r"\u007f")


def counted(number: int, noun: str) -> Escaped:
    """Such as "1 tool" or "1,200 tools"."""
    if number == 1:
        return f"1 {reveal(noun)}"
    return f"{number:,} {reveal(noun)}s"
