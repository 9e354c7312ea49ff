"""The one way out for server text: to a log, an exception, a terminal, a page or a file."""

import json
import re

from facevalue._base.characters import CONTROLS, LINE_SEPARATORS, UNDRAWN

_UNSEEN = UNDRAWN + CONTROLS + LINE_SEPARATORS

# A "<" that begins something shaped like a marker is marked too. That makes `reveal` injective.
_MARKED = rf"[{_UNSEEN}\t\n\r]|<(?=U\+[0-9A-F]{{4,6}}>)"
_ESCAPED_IN_JSON = f"[{_UNSEEN}]+"


def marker(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def reveal(text: str, /) -> str:
    """Write every undrawn or control character as `<U+XXXX>`, and leave visible text as it is.

    The result is one line, and no two texts give the same one.
    """
    if text.isascii() and text.isprintable() and "<" not in text:
        return text
    return re.sub(_MARKED, lambda match: marker(match[0]), text)


def brief(text: str, limit: int = 120) -> str:
    """`reveal`, for at most `limit` characters of the text. A cut is said."""
    if len(text) <= limit:
        return reveal(text)
    return f"{reveal(text[:limit])}... ({len(text) - limit:,} more characters)"


def to_json(value: object, *, indent: int | None = None, sort_keys: bool = False) -> str:
    """JSON in which visible text of any script is readable and nothing is undrawn."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=sort_keys)
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(_ESCAPED_IN_JSON, lambda match: json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f"), text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
