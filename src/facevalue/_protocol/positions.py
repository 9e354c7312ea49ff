"""Where values stand in JSON text that is already known to be valid."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

# One step of a path: a key of an object, or a position in a list.
Step = str | int

_BETWEEN = re.compile(r"[ \t\r\n,:]*")
# Only the end of a value matters here, and a very long number would be refused as an `int`.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
# Past this many members of one container, positions would cost more memory than they are worth.
_MAX_MEMBERS = 200_000
_BLOCK = 4096


class Span(NamedTuple):
    """Where a value is, and its key. An item of a list has an empty key, at its own start."""

    key_start: int
    key_end: int
    start: int
    end: int


class Lines:
    """Line numbers in any text. Line breaks are counted once for each block, not from the top each time."""

    def __init__(self, text: str) -> None:
        self._text = text

    def at(self, position: int) -> int:
        """The number, from 1, of the line that holds `position`."""
        block, rest = divmod(position, _BLOCK)
        return 1 + self._breaks_before_block[block] + self._text.count("\n", position - rest, position)

    @cached_property
    def _breaks_before_block(self) -> list[int]:
        counts = [0]
        for start in range(0, len(self._text), _BLOCK):
            counts.append(counts[-1] + self._text.count("\n", start, start + _BLOCK))
        return counts


class Positions:
    """A file may be megabytes long, so a container is mapped only when a path first leads through it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = Lines(text)
        self._members: dict[int, dict[Step, Span]] = {}

    def span(self, offset: int, path: Sequence[Step]) -> Span | None:
        """The place of the value at `path`, below the value that begins at `offset`."""
        span = Span(key_start=offset, key_end=offset, start=self._skip(offset), end=len(self._text))
        for key in path:
            members = self._members_at(span.start)
            if key not in members:
                return None
            span = members[key]
        return span

    def line(self, offset: int, path: Sequence[Step], respell: Callable[[Step], Step] | None = None) -> int:
        """The line of that value, or of its nearest parent. `respell` gives a second key to try."""
        if self._lines.at(offset) == self._last_line:
            return self._last_line  # A file that a program saved is often one line.
        for key in path:
            members = self._members_at(offset)
            span = members.get(key)
            if span is None and respell is not None:
                span = members.get(respell(key))
            if span is None:
                break
            offset = span.start
        return self._lines.at(offset)

    @cached_property
    def _last_line(self) -> int:
        return self._lines.at(max(len(self._text) - 1, 0))

    def _members_at(self, offset: int) -> dict[Step, Span]:
        """Where each member of the value at `offset` is. Only an object or a list has any."""
        if offset in self._members:
            return self._members[offset]
        members: dict[Step, Span] = {}
        self._members[offset] = members
        text = self._text
        if text[offset] not in "[{":
            return members
        is_list = text[offset] == "["
        position = self._skip(offset + 1)
        while text[position] not in "]}" and len(members) < _MAX_MEMBERS:
            key: Step
            if is_list:
                key, key_end = len(members), position
            else:
                key, key_end = _DECODER.raw_decode(text, position)
            start = self._skip(key_end)
            _, end = _DECODER.raw_decode(text, start)
            members[key] = Span(key_start=position, key_end=key_end, start=start, end=end)
            position = self._skip(end)
        return members

    def _skip(self, position: int) -> int:
        """The position after any blanks, commas and colons."""
        match = _BETWEEN.match(self._text, position)
        return match.end() if match else position
