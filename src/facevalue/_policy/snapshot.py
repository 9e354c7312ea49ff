"""Everything that one server said, or that one skill or file on disk held, at one time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from facevalue._base.reveal import BLANK, Escaped
from facevalue._policy.approval import same
from facevalue._protocol.kinds import LISTING_OF, Item, JsonPath, Key, items_of, kinds_in, listed_items

# An item is compared with only this many earlier ones of its name, so that the time stays linear.
_MOST_COMPARED = 4


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """`name` and `results` are outside text. What is `Escaped` holds no secret."""

    name: str
    results: Sequence[dict[str, Any]] = ()
    reason: Escaped | None = None  # Why it was not checked, or not all of it.
    stderr: Sequence[Escaped] = ()
    skipped: bool = False
    # False for the pages that a proxy kept, which cannot show that an item is gone.
    whole: bool = True
    # Whether the server repeated one of its own secrets, which was then masked.
    masked: bool = False
    # Masks those secrets in a form that a lock holds, which an older version may have stored with them.
    mask: Callable[[Any], Any] = lambda form: form
    needs_login: bool = False
    origin: Escaped = BLANK
    file: str | None = None  # A path to open.
    proxy_locks: tuple[str, ...] = ()  # The locks that its wrapped entries name.
    # The line in `file` of a path within one of the results.
    line_of: Callable[[int, JsonPath], int] = lambda _result, _path: 1
    # For each kind whose list was not read to its end, why not.
    unread: Mapping[str, Escaped] = field(default_factory=dict)
    # For each item that its source could not read whole, why it cannot be approved.
    obstacles: Mapping[Key, Escaped] = field(default_factory=dict)
    # The files of each skill. They are checked and shown with it, and pinned by its digests.
    files: Mapping[Key, Sequence[Item]] = field(default_factory=dict)
    # For each item of the kind "file", by its name, the path to open.
    paths: Mapping[str, str] = field(default_factory=dict)

    @property
    def kinds(self) -> set[str]:
        """The kinds that it speaks for, even if it has no item of one."""
        return {kind for result in self.results for kind in kinds_in(result)}

    @cached_property
    def items(self) -> list[Item]:
        """The distinct items of the results."""
        return [item for items in self._items_by_result for item in items]

    @cached_property
    def relisted(self) -> set[Item]:
        """The items that a later listing gave in another form. They are no twins of the earlier form."""
        # The keys in the lists that have ended, and in the pages so far of the list that has not.
        finished: set[Key] = set()
        unfinished: set[Key] = set()
        again: set[Item] = set()
        for result, items in zip(self.results, self._items_by_result, strict=True):
            again.update(item for item in items if item.key in finished)
            unfinished.update(item.key for item in items)
            if result.get("nextCursor") is None:
                finished |= unfinished
                unfinished.clear()
        return again

    def line_in(self, item: Item, path: JsonPath) -> int:
        """The line in `file` of a path within one of `items`."""
        index = self._result_of.get(item)
        if index is None:
            return self.line_of(0, ())
        return self.line_of(index, item.locate(path))

    @cached_property
    def _result_of(self) -> dict[Item, int]:
        return {item: index for index, items in enumerate(self._items_by_result) for item in items}

    @cached_property
    def _items_by_result(self) -> list[list[Item]]:
        """A server repeats its info on every page, and all its items when it is listed twice."""
        if len(self.results) == 1:
            return [items_of(self.results[0])]
        earlier: dict[Key, list[Item]] = defaultdict(list)
        distinct = []
        for result in self.results:
            items = [
                item
                for item in items_of(result)
                if not any(same(other.value, item.value) for other in earlier[item.key][:_MOST_COMPARED])
            ]
            for item in items:
                earlier[item.key].append(item)
            distinct.append(items)
        return distinct


@dataclass(frozen=True, eq=False, repr=False)
class FileSnapshot(Snapshot):
    """A skill or an instruction file on disk. No server sent it, so it has no `results`."""

    # One for each file: its "path", and its "text" or its digest.
    forms: Sequence[Any] = ()

    @property
    def kinds(self) -> set[str]:
        return {"file"}

    @cached_property
    def items(self) -> list[Item]:
        return listed_items(LISTING_OF["file"], list(self.forms), ("files",))

    @cached_property
    def relisted(self) -> set[Item]:
        """A lock may hold several forms of one file."""
        seen: set[Key] = set()
        again = set()
        for item in self.items:
            if item.key in seen:
                again.add(item)
            seen.add(item.key)
        return again

    def line_in(self, item: Item, path: JsonPath) -> int:
        return self.line_of(0, item.locate(path))


def rivals_of(snapshots: Sequence[Snapshot]) -> list[dict[str, str]]:
    """For each snapshot, the names of its tools that another server offers too, with that server's name."""
    rivals: list[dict[str, str]] = [{} for _ in snapshots]
    if len(snapshots) < 2:
        return rivals
    offers: dict[str, list[int]] = defaultdict(list)
    for index, snapshot in enumerate(snapshots):
        for name in dict.fromkeys(item.name for item in snapshot.items if item.kind == "tool"):
            offers[name].append(index)
    for name, indexes in offers.items():
        for index in indexes:
            ours = snapshots[index]
            for other in indexes:
                theirs = snapshots[other]
                # One server may stand in several configs, or under several names that share one listing.
                is_same_server = theirs.name == ours.name or theirs.results is ours.results
                if not is_same_server:
                    rivals[index][name] = theirs.name
                    break
    return rivals
