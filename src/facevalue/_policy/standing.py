"""What the latest listings said of each item, and whether that is still news."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from facevalue._base import limits
from facevalue._protocol.kinds import LISTING_OF, Item, Key
from facevalue._rules.findings import ItemFinding


class _Entry(NamedTuple):
    time: int
    error: ItemFinding | None


class Standing:
    """Time here is a counter, which goes up whenever something is listed or may have changed."""

    def __init__(self) -> None:
        self.now = 0
        self._entries: dict[str, dict[str, _Entry]] = {kind: {} for kind in LISTING_OF}
        self._changed_at = dict.fromkeys(LISTING_OF, 0)
        self._read_at = dict.fromkeys(LISTING_OF, -1)
        # The errors on the earlier pages of a listing that has more pages to come.
        self._unfinished: dict[str, dict[str, ItemFinding]] = {}

    def begin(self, kind: str) -> None:
        """A list is asked for from its first page, so an earlier reading that was left unfinished is over."""
        self._unfinished.pop(kind, None)

    def record(
        self, kind: str, items: Iterable[Item], errors: Mapping[Item, ItemFinding], *, more: bool
    ) -> None:
        """One page. A clean item does not clear a bad one of its name, on this page or an earlier one."""
        self.now += 1
        if len(self._entries[kind]) > 2 * limits.ITEMS:
            # A server whose names keep changing must not make us grow for ever.
            self._keep_only_errors(kind)
        entries, failed = self._entries[kind], self._unfinished.pop(kind, {})
        clean = _Entry(self.now, None)
        entries.update({item.name: clean for item in items if item.kind == kind})
        for item, error in errors.items():
            if item.kind == kind:
                failed.setdefault(item.name, error)
        entries.update({name: _Entry(self.now, error) for name, error in failed.items()})
        if more:
            self._unfinished[kind] = failed

    def has_read(self, kind: str) -> None:
        """A list has been read from its first page, as far as the server allows."""
        self.now += 1
        self._read_at[kind] = self.now

    def may_have_changed(self, kinds: Iterable[str]) -> None:
        self.now += 1
        self._changed_at.update(dict.fromkeys(kinds, self.now))

    def changed_at(self, kind: str) -> int:
        return self._changed_at[kind]

    def is_clean(self, key: Key) -> bool:
        """Whether a tool, prompt or event was listed with no error since its list last changed."""
        kind, name = key
        entry = self._entries[kind].get(name)
        return (
            kind != "resource"
            and entry is not None
            and not entry.error
            and entry.time > self._changed_at[kind]
        )

    def is_known(self, key: Key, since: int) -> bool:
        """Whether the item was listed after its list last changed, or at least after the time `since`."""
        entry = self._entries[key[0]].get(key[1])
        return entry is not None and entry.time > min(self._changed_at[key[0]], since)

    def is_read(self, kind: str, since: int) -> bool:
        """The same, for a whole list."""
        return self._read_at[kind] > min(self._changed_at[kind], since)

    def error_of(self, key: Key) -> ItemFinding | None:
        entry = self._entries[key[0]].get(key[1])
        return entry.error if entry else None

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
        self._entries[kind] = {name: _Entry(-1, entry.error) for name, entry in entries if entry.error}
        self._read_at[kind] = -1
