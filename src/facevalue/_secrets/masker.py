"""Putting asterisks in place of known secrets, in metadata and in files."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from facevalue._base import limits
from facevalue._base.characters import MASK_SIGN, as_tags
from facevalue._protocol.wire import Ambiguous


def longest_first(secrets: Iterable[str]) -> tuple[str, ...]:
    """Masking them in this order leaves no piece of one behind."""
    return tuple(sorted(secrets, key=lambda secret: (-len(secret), secret)))


class Masker:
    """Replaces secrets by asterisks, one for each character, in any JSON value."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self.used = False  # Whether it has masked anything.
        self._pattern: re.Pattern[str] | None = None
        if secrets:
            in_tags = [as_tags(secret) for secret in secrets if secret.isascii()]
            self._pattern = re.compile("|".join(map(re.escape, [*secrets, *in_tags])))

    def apply(self, value: Any, depth: int = 0) -> Any:
        """A masked copy of `value`."""
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return self._pattern.sub(self._mask, value)
        # What lies deeper is dropped. A list takes its place, so the rules still find the copy too deep.
        if depth > limits.DEPTH:
            return []
        if isinstance(value, list):
            return [self.apply(part, depth + 1) for part in value]
        if isinstance(value, dict):
            return self._apply_to_object(value, depth)
        return value

    def _apply_to_object(self, value: dict[str, Any], depth: int) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, part in value.items():
            name = self.apply(key)
            # If two keys became one, the first value would go unread.
            if name in copy:
                name = f"{name} ({len(copy)})"
            copy[name] = self.apply(part, depth + 1)
        if isinstance(value, Ambiguous):
            return Ambiguous(copy, map(self.apply, value.repeated))
        return copy

    def _mask(self, match: re.Match[str]) -> str:
        self.used = True
        stars = MASK_SIGN.ljust(len(match[0]), "*")
        if match[0].isprintable():
            return stars
        # A secret in TAG characters is still hidden text, and must still be found.
        return as_tags(stars)
