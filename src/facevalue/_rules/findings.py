"""Findings, and a collection of them that stays small.

A rule makes a `TextFinding` about one string. The walk places it in an item, as an `ItemFinding`,
which is what the policy and the reports use. `public` has the form that callers of the library get.
"""

import enum
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from facevalue._base import limits
from facevalue._base.reveal import Escaped
from facevalue._protocol.kinds import Item, JsonPath
from facevalue._rules.rules import ERROR, RULES, SEVERITIES

# Where a part of a string starts and ends.
Extent = tuple[int, int]

# How much of a name, a pointer and a decoded text goes into one record of a report or a log.
_LONGEST_NAME = 500
_LONGEST_DECODED = 2_000


class TextKind(enum.Enum):
    """What a string is, which decides the rules that it is held to."""

    PROSE = enum.auto()  # A server's text, which any dialog may draw.
    DOCUMENT = enum.auto()  # A Markdown file.
    SOURCE = enum.auto()  # A pattern, a script or a data file. Nothing renders it.
    CONTENT = enum.auto()  # A tool's result, which may be any file or page.


class TextFinding(NamedTuple):
    """What a rule says of one string. `what` completes "the item has ...", and holds no server text."""

    rule: str
    what: Escaped
    start: int = 0
    end: int = 0
    decoded: str | None = None


class StringPlace(NamedTuple):
    """Where a string is in its item."""

    path: JsonPath
    in_key: bool
    text: str


class ItemFinding:
    """A finding with its place in an item. `text` is the key or the string that its offsets are in.

    The path is kept in parts, so that a huge key is never copied.
    """

    __slots__ = ("decoded", "end", "in_key", "item", "path", "rule", "start", "text", "what")

    def __init__(
        self, found: TextFinding, item: Item, path: JsonPath = (), in_key: bool = False, text: str = ""
    ) -> None:
        self.rule, self.what, self.start, self.end, self.decoded = found
        self.item = item
        self.path = path
        self.in_key = in_key
        self.text = text

    @property
    def severity(self) -> str:
        """That of its rule."""
        return RULES[self.rule].severity

    @property
    def message(self) -> Escaped:
        """A sentence that names the item."""
        if not self.item.kind:  # A bare text or value, which has no name.
            return self.what
        return f"{self.item.label} has {self.what}"


def pointer(path: Iterable[str | int]) -> str:
    """A path as a JSON pointer (RFC 6901)."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def short_pointer(path: JsonPath, limit: int = 300) -> tuple[str, bool]:
    """At most `limit` characters of the pointer, and whether that is less than all of it."""
    whole = pointer(str(part)[: limit + 1] for part in path)
    return whole[:limit], len(whole) > limit


class Findings:
    """Keeps the first thousand of each severity and counts the rest. Every item that fails is known."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(SEVERITIES, 0)
        self.by_rule: Counter[str] = Counter()
        # True when an item was not read past its first error, so that there may be more than counted.
        self.is_undercount = False
        self.kept: list[ItemFinding] = []
        self._first_error: dict[Item, ItemFinding] = {}
        self._unreadable: Escaped | None = None
        self._ambiguous: set[Item] = set()

    def add(
        self, found: TextFinding, item: Item, path: JsonPath = (), in_key: bool = False, text: str = ""
    ) -> None:
        """Record a finding in `item`, in the key or the string at `path`."""
        severity = RULES[found.rule].severity
        self.counts[severity] += 1
        self.by_rule[found.rule] += 1
        if self.counts[severity] <= limits.FINDINGS:
            self.kept.append(ItemFinding(found, item, path, in_key, text))
        if severity == ERROR and item not in self._first_error:
            self._first_error[item] = ItemFinding(found, item, path, in_key, text)
        if found.rule == "unreadable":
            self._unreadable = found.what
        if found.rule == "ambiguous-json":
            self._ambiguous.add(item)

    def room_for(self, severity: str) -> int:
        """How many more findings of this severity would be kept."""
        return max(0, limits.FINDINGS - self.counts[severity])

    def count_only(self, rule: str, number: int) -> None:
        """Count findings that fail nothing and that there is no room for."""
        self.counts[RULES[rule].severity] += number
        self.by_rule[rule] += number

    def first_error(self, item: Item) -> ItemFinding | None:
        """The first error in this item, even if there was no room to keep it with the others."""
        return self._first_error.get(item)

    @property
    def first_errors(self) -> list[ItemFinding]:
        """One for each item that failed."""
        return list(self._first_error.values())

    def is_ambiguous(self, item: Item) -> bool:
        """Whether the item has a key twice."""
        return item in self._ambiguous

    def drop_unreadable(self) -> Escaped | None:
        """Remove the `unreadable` errors and return what one said. A scan reports them as not checked."""
        self.kept = [finding for finding in self.kept if finding.rule != "unreadable"]
        self.counts[ERROR] -= self.by_rule.pop("unreadable", 0)
        return self._unreadable

    @property
    def failed(self) -> bool:
        """Whether there is an error."""
        return bool(self.counts[ERROR])

    @property
    def total(self) -> int:
        """How many findings there are, kept or not."""
        return sum(self.counts.values())

    def worst_first(self) -> list[ItemFinding]:
        """The findings that were kept: errors, then warnings, then notes."""
        return sorted(self.kept, key=lambda finding: SEVERITIES.index(finding.severity))[: limits.FINDINGS]


def as_record(finding: ItemFinding) -> dict[str, object]:
    """A finding as the JSON report and the proxy's log give it. Users depend on these keys."""
    item, decoded = finding.item, finding.decoded
    where, is_pointer_cut = short_pointer(finding.path, _LONGEST_NAME)
    is_name_cut = len(item.name) > _LONGEST_NAME
    is_decoded_cut = False
    if decoded is not None:
        is_decoded_cut = len(decoded) > _LONGEST_DECODED
        decoded = decoded[:_LONGEST_DECODED]
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "kind": item.kind or None,
        "item": item.name[:_LONGEST_NAME] if item.kind else None,
        "pointer": where,
        "in_key": finding.in_key,
        "start": finding.start,
        "end": finding.end,
        "decoded": decoded,
        "cut": is_pointer_cut or is_name_cut or is_decoded_cut,
    }
