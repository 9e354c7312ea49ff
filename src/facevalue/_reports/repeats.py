"""Rows as lines, in which what repeats is drawn once and then referred to by number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from facevalue._reports.layout import Row

# Anything shorter is quicker to read again than to look up.
_SHORTEST_TEXT = 40
_SHORTEST_BLOCK = 90
_SHORT_SIGNATURE = 24


@dataclass(eq=False)
class Repeat:
    """A text, a block (a row's signature, text and children), or a change (rows that the same items have)."""

    what: str  # "text", "block" or "change".
    first_in: str
    also_in: list[str] = field(default_factory=list)  # A name for each later copy.
    number: int = 0

    @property
    def name(self) -> str:
        return f"{self.what} {self.number}"


class Line(NamedTuple):
    """A row without its children, which are the deeper lines after it."""

    depth: int
    row: Row
    first_of: tuple[Repeat, ...] = ()  # What later copies may refer to. Most get no copy.
    copy_of: Repeat | None = None
    folded: Row | None = None  # What `copy_of` stands for.


def unfolded(rows: Iterable[Row], depth: int = 0) -> Iterator[Line]:
    """Every row as a line."""
    for row in rows:
        yield Line(depth, row)
        yield from unfolded(row.children, depth + 1)


class Repeats:
    """What has been drawn so far. Give it rows in the order in which they will be read."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, Row], Repeat] = {}

    def folded(self, rows: Iterable[Row], owner: str, depth: int = 0) -> Iterator[Line]:
        """The rows of the item named `owner`, less what was drawn before."""
        for row in rows:
            first_of: list[Repeat] = []
            for what, part, rest in _parts(row):
                if repeat := self._seen.get((what, part)):
                    repeat.also_in.append(owner)
                    yield Line(depth, rest, tuple(first_of), repeat, part)
                    break
                first_of.append(self._seen.setdefault((what, part), Repeat(what, owner)))
            else:
                rest = row
                yield Line(depth, row, tuple(first_of))
            yield from self.folded(rest.children, owner, depth + 1)

    def folded_together(self, rows: tuple[Row, ...], owner: str) -> list[Line] | Repeat:
        """The lines of changes that several items have, or the repeat if they were drawn before."""
        group = Row("(shared)", children=rows)
        if repeat := self._seen.get(("change", group)):
            repeat.also_in.append(owner)
            return repeat
        repeat = self._seen["change", group] = Repeat("change", owner)
        return [Line(0, group, (repeat,)), *self.folded(rows, owner, 1)]

    def number(self) -> int:
        """Number what has copies, once all rows are in. Returns how many copies were left out."""
        repeated = [repeat for repeat in self._seen.values() if repeat.also_in]
        for number, repeat in enumerate(repeated, 1):
            repeat.number = number
        return sum(len(repeat.also_in) for repeat in repeated)


def _parts(row: Row) -> Iterator[tuple[str, Row, Row]]:
    """What of a row is worth saying once, largest first: what it is, that part, and the row without it."""
    has_long_signature = len(row.signature) > _SHORT_SIGNATURE
    if (row.children or has_long_signature) and _weight(row) >= _SHORTEST_BLOCK:
        yield "block", row._replace(label=""), Row(row.label, "" if has_long_signature else row.signature)
    if row.text is not None and len(row.text) >= _SHORTEST_TEXT:
        part = Row("", text=row.text, was=row.was, numbered=row.numbered)
        yield "text", part, row._replace(text=None, was=None)


def _weight(row: Row) -> int:
    """How many characters a row has, counted only as far as it takes to know that it is not short."""
    weight = len(row.signature) + len(row.text or "")
    for child in row.children:
        if weight >= _SHORTEST_BLOCK:
            break
        weight += len(child.label) + _weight(child)
    return weight
