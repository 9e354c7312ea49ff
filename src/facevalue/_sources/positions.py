"""The line on which a value stands in JSON text that is already known to be valid."""

import bisect
import json
import re
from functools import cached_property

from facevalue._protocol.kinds import Path

_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class Positions:
    def __init__(self, text: str) -> None:
        self._text = text
        self._children: dict[int, dict[str | int, int]] = {}

    def line(self, offset: int, path: Path) -> int:
        """Of the value at `path` below the one that begins at `offset`, or of its nearest parent."""
        for part in path:
            if offset not in self._children:
                self._children[offset] = self._index(offset)
            children = self._children[offset]
            # A listing that says `input_schema` is read as if it said `inputSchema`.
            child = children.get(part, children.get(str(part).replace("Schema", "_schema")))
            if child is None:
                break
            offset = child
        return bisect.bisect(self._breaks, offset) + 1

    @cached_property
    def _breaks(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]

    def _index(self, offset: int) -> dict[str | int, int]:
        text = self._text
        children: dict[str | int, int] = {}
        at = self._skip(offset + 1)
        while text[offset] in "[{" and text[at] not in "]}":
            key: str | int = len(children)
            if text[offset] == "{":
                key, at = _DECODER.raw_decode(text, at)
                at = self._skip(at)
            children[key] = at
            at = self._skip(_DECODER.raw_decode(text, at)[1])
        return children

    def _skip(self, at: int) -> int:
        match = _BETWEEN.match(self._text, at)
        return match.end() if match else at
