"""How much a review can show, and what it may leave out."""

import math
import re
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._protocol.kinds import TOO_MANY

# Nobody can read more than this, and a server must not be able to make us print gigabytes.
_MOST_VALUES = 50_000
_MOST_VALUES_IN_ALL = 500_000
# What an item's heading and findings add to its own characters.
_FRAME = 200

_NUMERAL = re.compile(r"v?[0-9.+-]*")
_FIXED_WORDS = {"cacheScope": ("public", "private"), "resultType": ("complete",)}
_SERVER_INFO_STAMP = "io.modelcontextprotocol/serverInfo"


class DisplayBudget:
    """What one review can still show."""

    def __init__(self) -> None:
        self._values: float = _MOST_VALUES_IN_ALL
        self._suspect_text = limits.SUSPECT_TEXT_SHOWN

    def take(self, value: object, *, suspect: bool) -> bool:
        """Spend the budget on a value, if it fits. Text with errors has a lower limit, as marks are long."""
        size = _size_of(value)
        suspect_text = 0
        if suspect:
            suspect_text = size.characters + _FRAME
        if size.values > _MOST_VALUES:
            return False  # It is too large by itself.
        if size.values > self._values or suspect_text > self._suspect_text:
            return False  # Earlier items have used up the room.
        self._values -= size.values
        self._suspect_text -= suspect_text
        return True


class _Size(NamedTuple):
    values: float
    characters: int


def _size_of(value: object) -> _Size:
    """A value that is too deep to check counts as endless."""
    if value is TOO_MANY:
        return _Size(math.inf, 0)
    values = 0
    characters = 0
    level = [value]
    for _ in range(limits.DEPTH):
        values += len(level)
        if not level or values > _MOST_VALUES:
            return _Size(values, characters)
        below: list[object] = []
        for part in level:
            if isinstance(part, str):
                characters += len(part)
            elif isinstance(part, dict):
                characters += sum(map(len, part))
                below += part.values()
            elif isinstance(part, list):
                below += part
        level = below
    return _Size(math.inf, characters)


def is_wordless(rest: object) -> bool:
    """Whether a result holds no words beside its items, but only paging, cache hints and a version."""
    return isinstance(rest, dict) and all(_is_wordless_field(key, value) for key, value in rest.items())


def _is_wordless_field(key: str, value: Any) -> bool:
    if key == "_meta" and isinstance(value, dict):
        return all(name == _SERVER_INFO_STAMP and _is_only_a_version(stamp) for name, stamp in value.items())
    if key in _FIXED_WORDS:
        return value is None or value in _FIXED_WORDS[key]
    return key in ("nextCursor", "ttlMs") and _is_numeral(value)


def _is_only_a_version(stamp: object) -> bool:
    return isinstance(stamp, dict) and set(stamp) <= {"version"} and _is_numeral(stamp.get("version"))


def _is_numeral(value: object) -> bool:
    if isinstance(value, str):
        return bool(_NUMERAL.fullmatch(value))
    return not isinstance(value, dict | list)
