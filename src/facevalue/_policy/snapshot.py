"""Everything one server said at one time, and the audit of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from facevalue._base.reveal import brief
from facevalue._policy.approval import Approval, same
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import LISTING_OF, LISTINGS, Item, Key, Path, is_advertised, items_of, kinds_in
from facevalue._rules.findings import Hit, Problem
from facevalue._rules.rules import DRIFT


@dataclass(repr=False)
class Snapshot:
    """`name` and `results` are outside text. The other strings are escaped and hold no secret."""

    name: str
    results: list[dict[str, Any]] = field(default_factory=list)
    reason: str | None = None  # Why it was not checked, or not all of it.
    stderr: Sequence[str] = ()
    skipped: bool = False
    # False for the pages that a proxy kept, which cannot show that an item is gone.
    whole: bool = True
    # Whether the server repeated one of its own secrets, which was then masked.
    masked: bool = False
    needs_login: bool = False
    origin: str = ""
    file: str | None = None  # Not escaped: it is a path to open.
    proxy_locks: tuple[str, ...] = ()  # Not escaped: the locks that its wrapped entries name.
    # The line in `file` of a path within one of the results.
    line_of: Callable[[int, Path], int] = lambda _result, _path: 1
    # For each kind whose list was not read to its end, why not.
    unread: dict[str, str] = field(default_factory=dict)
    # For each item that its source could not read whole, why it cannot be approved.
    obstacles: dict[Key, str] = field(default_factory=dict)
    # The files of each skill. They are checked and shown with it, and pinned by its digests.
    files: dict[Key, list[Item]] = field(default_factory=dict)
    # For each item of the kind "file", by its name, the path to open. Not escaped.
    paths: dict[str, str] = field(default_factory=dict)

    @cached_property
    def items(self) -> list[Item]:
        """The distinct items of the results. Ask for them only once the results are all there."""
        return [item for items in self._items_by_result for item in items]

    @cached_property
    def relisted(self) -> set[Item]:
        """The items that a later listing gave in another form. They are no twins of the earlier form."""
        finished: set[Key] = set()
        unfinished: set[Key] = set()
        again = set()
        for result, items in zip(self.results, self._items_by_result, strict=True):
            again.update(item for item in items if item.key in finished)
            unfinished.update(item.key for item in items)
            if result.get("nextCursor") is None:
                finished |= unfinished
                unfinished.clear()
        return again

    def line_in(self, item: Item, path: Path) -> int:
        """The line in `file` of a path within one of `items`."""
        index = self._result_of.get(item)
        return self.line_of(0, ()) if index is None else self.line_of(index, item.locate(path))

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
            # Only the first few of a name are compared, so that the time stays linear.
            items = [
                item
                for item in items_of(result)
                if not any(same(other.value, item.value) for other in earlier[item.key][:4])
            ]
            for item in items:
                earlier[item.key].append(item)
            distinct.append(items)
        return distinct


class Audit:
    def __init__(self, snapshot: Snapshot, approval: Approval | None) -> None:
        self.snapshot, self.approval = snapshot, approval
        self._result_of: dict[int, int] = {}
        self.verdict = judge(list(self._distinct_items()), approval)
        self.items, self.problems = self.verdict.items, self.verdict.problems
        self.kinds = {kind for result in snapshot.results for kind in kinds_in(result)}
        unreadable = self.problems.drop_unreadable()
        self.reason = snapshot.reason or (unreadable and f"it has {unreadable}")
        self.removed = (
            list(self._removed(approval)) if approval and snapshot.whole and not self.reason else []
        )
        for item in self.removed:
            self.problems.add(Hit("removed", "an approval, but is no longer listed"), item)

    @property
    def status(self) -> str:
        return "skipped" if self.snapshot.skipped else "not-checked" if self.reason else "checked"

    @property
    def counts(self) -> dict[str, int]:
        """How many items there are of each kind that was listed."""
        counts = Counter(item.kind for item in self.items)
        return {kind: counts[kind] for kind in LISTING_OF if kind in self.kinds}

    @property
    def unlisted(self) -> list[str]:
        """The kinds that the server advertises, or the lock approves, and that there is no list of."""
        expected = {kind for kind, _ in self.approval.forms} if self.approval else set()
        for result in self.snapshot.results:
            if "capabilities" in result:
                # Templates have no capability of their own, and most servers with resources have none.
                expected |= {
                    each.kind for each in LISTINGS if each.kind != "template" and is_advertised(each, result)
                }
        return [kind for kind in LISTING_OF if kind in expected - self.kinds]

    def conceals(self, item: Item) -> bool:
        """Whether the item has an error of its own, apart from any difference from the lock."""
        error = self.problems.first_error(item)
        return error is not None and error.hit.rule not in DRIFT

    def line_of(self, problem: Problem) -> int:
        index = self._result_of.get(id(problem.item))
        if index is None:
            return self.snapshot.line_of(0, ())
        return self.snapshot.line_of(index, problem.item.locate(problem.path))

    def _distinct_items(self) -> Iterator[Item]:
        """A server repeats its info on every page, and all its items when it is listed twice."""
        earlier: dict[tuple[str, str], list[Item]] = {}
        for index, result in enumerate(self.snapshot.results):
            items = items_of(result)
            if earlier:
                items = [
                    item
                    for item in items
                    if not any(same(other.value, item.value) for other in earlier.get(item.key, ())[:4])
                ]
            self._result_of.update(dict.fromkeys(map(id, items), index))
            if index + 1 < len(self.snapshot.results):
                for item in items:
                    earlier.setdefault(item.key, []).append(item)
            yield from items

    def _removed(self, approval: Approval) -> Iterator[Item]:
        listed = {item.key for item in self.items}
        for (kind, name), forms in approval.forms.items():
            if kind in self.kinds and approval.pins(kind) and (kind, name) not in listed:
                yield Item(kind, name, forms[0])


def note_collisions(audits: Sequence[Audit]) -> None:
    if len(audits) < 2:
        return
    offers: dict[str, list[tuple[Snapshot, Audit, Item]]] = defaultdict(list)
    for audit in audits:
        for item in {item.name: item for item in audit.items if item.kind == "tool"}.values():
            offers[item.name].append((audit.snapshot, audit, item))
    for offered in offers.values():
        for ours, audit, item in offered:
            # One server may stand in several configs, or under several names.
            rivals = (s for s, _, _ in offered if s.name != ours.name and s.results is not ours.results)
            if rival := next(rivals, None):
                hit = Hit("name-collision", f'the name of a tool of "{brief(rival.name, 60)}"')
                audit.problems.add(hit, item, ("name",))


def exit_code(audits: Sequence[Audit]) -> int:
    if any(audit.problems.failed for audit in audits):
        return 1
    statuses = {audit.status for audit in audits}
    return 0 if "checked" in statuses and "not-checked" not in statuses else 3
