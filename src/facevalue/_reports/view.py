"""What a review shows, for the terminal and the page alike."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._base.reveal import counted, reveal
from facevalue._policy.approval import ABSENT, Difference, differences
from facevalue._policy.snapshot import Audit
from facevalue._protocol.kinds import KINDS, LISTING_OF, TOO_MANY, Item
from facevalue._reports.layout import Layout, Row, fits_heading, lay_out, rows_of
from facevalue._rules.findings import short_pointer

# Nobody can read more than this, and a server must not be able to make us print gigabytes.
_MOST_VALUES = 50_000
_MOST_VALUES_IN_ALL = 500_000
_CARD = 200
_MOST_PAIRINGS = 400
_BOOKKEEPING = frozenset(["nextCursor", "ttlMs", "cacheScope", "resultType"])
_SERVER_PARTS = {"instructions": "instructions", "serverInfo": "server info"}
_HANDSHAKE_BY_KEY = {"supportedVersions": "server/discover", "protocolVersion": "initialize"}


class Change(NamedTuple):
    where: str  # An escaped pointer.
    texts: tuple[str, str] | None  # If both sides are strings.
    old: list[Row]
    new: list[Row]

    @property
    def verb(self) -> str:
        return "changed" if self.texts or (self.old and self.new) else "added" if self.new else "removed"


@dataclass
class Card:
    item: Item
    # "unapproved", "changed" or "removed", with a lock.
    state: str = ""
    layout: Layout | None = None
    changes: list[Change] = field(default_factory=list)
    # A removed item that this one may be, under a new name. `changes` are then against that.
    successor_of: Item | None = None

    @property
    def title(self) -> str:
        item = self.item
        if item.kind != "server":
            return f"{item.kind} {item.name}" if fits_heading(item.name) else item.kind
        if item.pinnable:
            return _SERVER_PARTS[item.name]
        # A review connects in both eras, so it may have two handshakes to tell apart.
        eras = _HANDSHAKE_BY_KEY.items() if item.name == "handshake" else ()
        method = next((f"{method} " for key, method in eras if key in item.value), "")
        return f"rest of the {method}{item.name} (checked, not pinned)"


class View:
    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.cards: list[Card] = []
        self.unshown = 0
        self._values: float = _MOST_VALUES_IN_ALL
        self._suspect_text = limits.SUSPECT_TEXT_SHOWN
        covered = set(map(id, audit.verdict.covered))
        self.unchanged = len(covered)
        self._present = {item.key for item in audit.verdict.covered}
        self._noted = {id(problem.item) for problem in audit.problems.worst_first()}
        for item in sorted(audit.items, key=lambda item: (not item.pinnable, KINDS.index(item.kind))):
            if id(item) not in covered and self._is_worth_showing(item):
                self._add(item)
        self._pair_with_removed()
        if self.unshown and not audit.reason:
            audit.reason = f"{counted(self.unshown, 'item')} not shown, as too large for a person to read"
        self._numbers = {id(card.item): number for number, card in enumerate(self.cards, 1)}

    def number_of(self, item: Item) -> int | None:
        return self._numbers.get(id(item))

    def _is_worth_showing(self, item: Item) -> bool:
        approval = self.audit.approval
        if id(item) in self._noted or self.audit.problems.first_error(item):
            return True
        if approval is not None and approval.forms:
            return False
        return item.pinnable or not _is_bookkeeping(item.value)

    def _add(self, item: Item) -> None:
        values, characters = _size(item.value)
        suspect = characters + _CARD if self.audit.conceals(item) else 0
        if values > min(self._values, _MOST_VALUES) or suspect > self._suspect_text:
            self.unshown += 1
            return
        self._values -= values
        self._suspect_text -= suspect
        approval = self.audit.approval
        card = Card(item)
        if approval is not None and item.pinnable and approval.pins(item.kind):
            card.state = "changed" if approval.is_edit(item, self._present) else "unapproved"
        if approval is not None and card.state == "changed":
            card.changes = [_change(difference) for difference in approval.changes(item)]
        # Approving a changed item accepts what it hides, even in a field that did not change.
        if card.state != "changed" or self.audit.conceals(item):
            card.layout = _layout(item)
        self.cards.append(card)

    def _pair_with_removed(self) -> None:
        new = [card for card in self.cards if card.state == "unapproved"]
        pairing = len(new) * len(self.audit.removed) <= _MOST_PAIRINGS
        for gone in self.audit.removed:
            free = (
                [card for card in new if card.item.kind == gone.kind and not card.successor_of]
                if pairing
                else []
            )
            if not free:
                self.cards.append(Card(gone, "removed", _layout(gone)))
                continue
            options = [(list(differences(gone.value, card.item.value)), card) for card in free]
            changes, card = min(options, key=lambda option: len(option[0]))
            card.successor_of, card.changes = gone, [_change(difference) for difference in changes]


def _layout(item: Item) -> Layout:
    return lay_out(item, LISTING_OF[item.kind].identity if item.kind in LISTING_OF else None)


def _change(difference: Difference) -> Change:
    where, cut = short_pointer(difference.path)
    where = reveal(where or "/") + "... (cut)" * cut
    old, new = difference.old, difference.new
    if isinstance(old, str) and isinstance(new, str):
        return Change(where, (old, new), [], [])
    sides = (
        [] if value is ABSENT else list(rows_of(label, value, 0))
        for label, value in (("(was)", old), ("(now)", new))
    )
    return Change(where, None, *sides)


def _is_bookkeeping(rest: dict[str, Any]) -> bool:
    """Paging, cache hints, and the version that the newer protocol stamps on every page."""
    stamps = rest.get("_meta", {})
    only_versions = isinstance(stamps, dict) and all(
        isinstance(stamp, dict) and set(stamp) <= {"version"} for stamp in stamps.values()
    )
    return only_versions and _BOOKKEEPING.issuperset(set(rest) - {"_meta"})


def _size(value: object) -> tuple[float, int]:
    """How many values and characters it has. Too deep to check counts as too many."""
    values = characters = 0
    if value is TOO_MANY:
        return math.inf, 0
    level = [value]
    for _ in range(limits.DEPTH):
        values += len(level)
        if not level or values > _MOST_VALUES:
            return values, characters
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
    return math.inf, characters
