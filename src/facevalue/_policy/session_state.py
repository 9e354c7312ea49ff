"""What a session knows of the items that its server lists now."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from facevalue._base import limits
from facevalue._protocol.kinds import LISTING_OF, Item, Key
from facevalue._rules.findings import ItemFinding

if TYPE_CHECKING:
    from facevalue._policy.updates import StandIn

# A time that is earlier than any that `ListingState` counts.
_NEVER = -1


def fingerprint(value: object) -> int:
    """A number that changes when the value does. It is never 0, which stands for a clean item.

    It is only for avoiding repeated work and log lines. Nothing is approved by it, as two values may collide.
    """
    try:
        return hash(repr(value)) or 1
    except RecursionError:
        return 1


class _Sighting(NamedTuple):
    # The fingerprint of an item that has an error, or 0 if it is clean now.
    mark: int
    # A new number each time that the mark changes.
    version: int


_NEVER_SEEN = _Sighting(mark=0, version=0)


class Sightings:
    """Lets the connections of one process tell each other that an item has changed.

    A connection that hears of a change lists again, and judges by its own listing. It does not take
    over the other's verdict, since a server may list differently to each user, and two servers may
    have a tool of one name. Each method is one step on a dict, so several threads may call them.
    """

    def __init__(self) -> None:
        # Only for the items that have ever had an error.
        self._latest: dict[Key, _Sighting] = {}
        self._versions = itertools.count(1)

    def add(self, key: Key, mark: int) -> None:
        if mark == self._latest.get(key, _NEVER_SEEN).mark:
            return
        if len(self._latest) > limits.ITEMS:
            self._latest = {}
        self._latest[key] = _Sighting(mark, version=next(self._versions))

    def version_of(self, key: Key) -> int:
        """A number that changes whenever some connection sees the item change."""
        return self._latest.get(key, _NEVER_SEEN).version


class _Listed(NamedTuple):
    """What the latest listing said of one item."""

    # When it was listed, by the counter of `ListingState`.
    time: int
    error: ItemFinding | None
    # The fingerprint of an item that has an error, or 0 if it is clean.
    mark: int = 0
    # Set only if the host has an older form, and the server could misread some calls that follow it.
    stand_in: "StandIn | None" = None


class ListingState:
    """What the latest listings said of each item, and whether that can still be believed.

    Time here is a counter, which goes up whenever something is listed or may have changed.
    """

    def __init__(self, others: Sightings | None = None) -> None:
        self.now = 0
        self._others = others
        # For each item, the last version in `others` that this connection has taken into account.
        self._heard: dict[Key, int] = {}
        # By kind, and then by name.
        self._entries: dict[str, dict[str, _Listed]] = {kind: {} for kind in LISTING_OF}
        # For each kind, when its list may last have changed. What was listed before that is in doubt.
        self._changed_at = dict.fromkeys(LISTING_OF, 0)
        # For each kind, when a reading of its list last ended, whether or not it reached the last page.
        self._read_at = dict.fromkeys(LISTING_OF, _NEVER)
        # For each kind, when the last page of its list last came.
        self._last_page_at = dict.fromkeys(LISTING_OF, _NEVER)
        # The errors on the earlier pages of a listing that has more pages to come.
        self._unfinished: dict[str, dict[str, ItemFinding]] = {}

    def begin(self, kind: str) -> None:
        """A list is asked for from its first page, so an earlier reading that was left unfinished is over."""
        self._unfinished.pop(kind, None)

    def record(
        self,
        kind: str,
        items: Sequence[Item],
        errors: Mapping[Item, ItemFinding],
        served: Mapping[Item, "StandIn"],
        *,
        more: bool,
        is_own: bool,
    ) -> None:
        """One page. Of its items, `errors` cannot be used, and `served` went on in their approved forms.

        A clean item does not clear a bad one of its name, on this page or an earlier one.
        """
        self.now += 1
        if len(self._entries[kind]) > 2 * limits.ITEMS:
            # A server whose names keep changing must not make us grow for ever.
            self._keep_only_errors(kind)
        failed = self._unfinished.pop(kind, {})
        for item, error in errors.items():
            if item.kind == kind:
                failed.setdefault(item.name, error)
        marks = {item.name: fingerprint(item.value) for item in (*errors, *served) if item.kind == kind}
        stand_ins = {item.name: each for item, each in served.items() if item.kind == kind and each.arguments}
        # Nearly every item is clean, so they all share one entry.
        clean = _Listed(self.now, error=None)
        unusual = {
            name: _Listed(self.now, failed.get(name), mark=marks.get(name, 0), stand_in=stand_ins.get(name))
            for name in (*failed, *marks)
        }
        entries = self._entries[kind]
        for item in items:
            if item.kind != kind:
                continue
            entry = unusual.get(item.name, clean)
            if self._others:
                self._tell_others(item.key, entries.get(item.name), entry, is_own=is_own)
            entries[item.name] = entry
        if more:
            self._unfinished[kind] = failed
        else:
            self._last_page_at[kind] = self.now

    def _tell_others(self, key: Key, before: _Listed | None, now: _Listed, *, is_own: bool) -> None:
        assert self._others is not None
        # Do not broadcast an unchanged result of our own check, or two connections list again for ever.
        is_unchanged = before is not None and before.mark == now.mark
        if not (is_own and is_unchanged):
            self._others.add(key, now.mark)
        version = self._others.version_of(key)
        if version:
            self._heard[key] = version

    def end_reading(self, kind: str, since: int) -> bool:
        """A reading that began at `since` is over. Returns whether it reached the last page."""
        self.now += 1
        self._read_at[kind] = self.now
        is_whole = self._last_page_at[kind] > since
        if is_whole:
            # An item that this reading did not list is gone, so doubt every entry from before it began.
            self._changed_at[kind] = max(self._changed_at[kind], since)
        return is_whole

    def hear_of(self, key: Key) -> None:
        """Doubt this item's list if another connection has seen the item change."""
        if self._others is None:
            return
        version = self._others.version_of(key)
        if version != self._heard.get(key, 0):
            self._heard[key] = version
            self.may_have_changed([key[0]])

    def may_have_changed(self, kinds: Collection[str]) -> None:
        self.now += 1
        self._changed_at.update(dict.fromkeys(kinds, self.now))

    def changed_at(self, kind: str) -> int:
        return self._changed_at[kind]

    def is_clean(self, key: Key) -> bool:
        """Whether every use of the item may pass, by a listing that came after its list last changed."""
        kind, name = key
        entry = self._entries[kind].get(name)
        if entry is None or entry.error or entry.stand_in:
            return False
        return entry.time > self._changed_at[kind]

    def is_known(self, key: Key, since: int) -> bool:
        """Whether the item was listed after its list last changed, or at least after the time `since`.

        `since` is when a request came. Without it, a server that keeps announcing changes could make
        that request wait for ever.
        """
        entry = self._entries[key[0]].get(key[1])
        return entry is not None and entry.time > min(self._changed_at[key[0]], since)

    def is_read(self, kind: str, since: int) -> bool:
        """As `is_known`, for a reading of the whole list. A reading that failed counts too."""
        return self._read_at[kind] > min(self._changed_at[kind], since)

    def error_of(self, key: Key) -> ItemFinding | None:
        entry = self._entries[key[0]].get(key[1])
        return entry.error if entry else None

    def stand_in_for(self, key: Key) -> "StandIn | None":
        entry = self._entries[key[0]].get(key[1])
        return entry.stand_in if entry else None

    def errors_of(self, kind: str) -> Iterator[tuple[str, ItemFinding | None]]:
        """Each name of this kind that was ever listed, with its latest error."""
        return ((name, entry.error) for name, entry in self._entries[kind].items())

    def forget(self) -> None:
        """Everything was judged against a lock that has since changed."""
        self.may_have_changed(LISTING_OF)
        for kind in LISTING_OF:
            self._keep_only_errors(kind)
        self._unfinished.clear()

    def _keep_only_errors(self, kind: str) -> None:
        """An error stands until a new listing clears it. The rest must be listed again before it is used."""
        entries = self._entries[kind].items()
        self._entries[kind] = {name: entry._replace(time=_NEVER) for name, entry in entries if entry.error}
        self._read_at[kind] = _NEVER
