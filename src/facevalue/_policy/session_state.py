"""What a session has learnt of its server: which approval is its own, and what it lists now."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from facevalue._base import limits
from facevalue._policy.approval import Approval, Servers, name_in
from facevalue._policy.organisation import Match, UnderPolicy
from facevalue._protocol.kinds import LISTING_OF, SERVER_INFO, Item, Key
from facevalue._rules.findings import ItemFinding

if TYPE_CHECKING:
    from facevalue._policy.updates import StandIn


def fingerprint(value: object) -> int:
    """A number that changes when the value does. It only saves work and repeats, and allows nothing."""
    try:
        return hash(repr(value)) or 1
    except RecursionError:
        return 1


class Sightings:
    """Lets the connections of one process tell each other that an item has changed.

    A connection that hears of a change lists again, and judges by its own listing. It does not take
    over the other's verdict, since a server may list differently to each user, and two servers may
    have a tool of one name. Each method is one step on a dict, so several threads may call them.
    """

    def __init__(self) -> None:
        # For each item that ever had an error: its fingerprint, or 0 if it is clean now, and its version.
        self._latest: dict[Key, tuple[int, int]] = {}
        self._versions = itertools.count(1)

    def add(self, key: Key, mark: int) -> None:
        if mark != self._latest.get(key, (0, 0))[0]:
            if len(self._latest) > limits.ITEMS:
                self._latest = {}
            self._latest[key] = mark, next(self._versions)

    def version_of(self, key: Key) -> int:
        return self._latest.get(key, (0, 0))[1]


class _Entry(NamedTuple):
    time: int
    error: ItemFinding | None
    # As in `Sightings`.
    mark: int = 0
    # Only if some calls could be misread.
    stand_in: "StandIn | None" = None


class ListingState:
    """What the latest listings said of each item, and whether that can still be believed.

    Time here is a counter, which goes up whenever something is listed or may have changed.
    """

    def __init__(self, others: Sightings | None = None) -> None:
        self.now = 0
        self._others = others
        self._heard: dict[Key, int] = {}
        self._entries: dict[str, dict[str, _Entry]] = {kind: {} for kind in LISTING_OF}
        self._changed_at = dict.fromkeys(LISTING_OF, 0)
        self._read_at = dict.fromkeys(LISTING_OF, -1)
        self._last_page_at = dict.fromkeys(LISTING_OF, -1)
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
        entries, failed = self._entries[kind], self._unfinished.pop(kind, {})
        marks = {item.name: fingerprint(item.value) for item in (*errors, *served) if item.kind == kind}
        stand_ins = {item.name: each for item, each in served.items() if item.kind == kind and each.arguments}
        for item, error in errors.items():
            if item.kind == kind:
                failed.setdefault(item.name, error)
        clean = _Entry(self.now, None)
        unusual = {
            name: _Entry(self.now, failed.get(name), marks.get(name, 0), stand_ins.get(name))
            for name in (*failed, *marks)
        }
        for name in [item.name for item in items if item.kind == kind]:
            before = entries.get(name)
            entries[name] = entry = unusual.get(name, clean)
            if self._others:
                # If a check that confirms our view counted as news, two views would set each other off.
                if not (is_own and before and before.mark == entry.mark):
                    self._others.add((kind, name), entry.mark)
                if version := self._others.version_of((kind, name)):
                    self._heard[kind, name] = version
        if more:
            self._unfinished[kind] = failed
        else:
            self._last_page_at[kind] = self.now

    def has_read(self, kind: str, since: int) -> bool:
        """A reading that began at `since` is over. Returns whether it reached the last page."""
        self.now += 1
        self._read_at[kind] = self.now
        is_whole = self._last_page_at[kind] > since
        if is_whole:
            # What it did not list is gone.
            self._changed_at[kind] = max(self._changed_at[kind], since)
        return is_whole

    def hear_of(self, key: Key) -> None:
        """Doubt this item's list if another connection has seen the item change."""
        if self._others and (version := self._others.version_of(key)) != self._heard.get(key, 0):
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
        return (
            entry is not None and not (entry.error or entry.stand_in) and entry.time > self._changed_at[kind]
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
        self._entries[kind] = {name: entry._replace(time=-1) for name, entry in entries if entry.error}
        self._read_at[kind] = -1


class Candidates:
    """Which approved server a connection is.

    A connection with a name has one candidate. Under `install(lock=...)` it has no name, so every server
    in the lock is a candidate, until the connection lists something that this server's approval lacks.
    Each remaining candidate therefore approves all that has passed, and no connection can mix two approvals.

    What a server sends can only suggest which one it is: after an update, "prod" may look more like the
    approval of "dev" than its own. So an approved form stands in for a changed item only if every server
    that this one could be has that same form. None does if the server gives a name that its approval lacks,
    since it may be one that is not in the lock at all.
    """

    def __init__(self, approvals: Mapping[str, Approval]) -> None:
        self._passed: dict[Key, Item] = {}
        # What the server says of itself, once it has. It helps to choose, and allows nothing.
        self._info: list[Item] = []
        self._matches: set[Match] = set()
        self._hold(approvals)
        self._remaining = dict(self._all)
        self._likeliest: str | None = None
        self._rivals: dict[str, Approval] = {}
        self._has_other_name = False

    @property
    def approvals(self) -> list[Approval]:
        return list(self._remaining.values())

    @property
    def name(self) -> str | None:
        """The server's name in the lock, as far as that can be told."""
        return next(iter(self._remaining)) if len(self._remaining) == 1 else self._likeliest

    @property
    def has_passed_anything(self) -> bool:
        return bool(self._passed)

    def may_approve(self, key: Key) -> bool:
        """Whether some listing could make an item of this name approved."""
        if self._under_policy is not None and self._under_policy.policy.may_approve(key):
            return True
        if len(self._remaining) == 1 and self.approvals[0].trusted:
            return True
        return any(True for _ in self._holding(key))

    def rejects(self, key: Key) -> bool:
        """Whether this server, or one that it cannot be told from, has rejected the item."""
        own = [self._remaining[name]] if (name := self.name) is not None else self.approvals
        is_rejected = bool(own) and all(approval.rejects(key) for approval in own)
        return is_rejected or any(rival.rejects(key) for rival in self._rivals.values())

    def best_for(self, items: Sequence[Item], *, is_named: bool) -> Approval:
        """The approval to hold these items to. `is_named` says that the user told us which server this is."""
        self._info = [item for item in items if item.key == SERVER_INFO] or self._info
        self._apply_policy(items)
        best = self._likeliest_for(items)
        is_comparable = not is_named and bool(self._info) and SERVER_INFO in best.forms
        self._has_other_name = is_comparable and not self._has_own_name(best)
        return best.but(unclear=frozenset(best.forms)) if self._has_other_name else best

    @property
    def is_unknown(self) -> bool:
        """Whether nothing that the server has sent is a sign that it is in the lock."""
        return self._has_other_name and not self._passed

    def _likeliest_for(self, items: Sequence[Item]) -> Approval:
        if len(self._all) < 2 and len(self._remaining) < 2:
            self._rivals = {}
            return next(iter(self._remaining.values()), Approval())
        namesakes = self._namesakes()
        names = [name for name in namesakes if name in self._remaining]
        if not names:
            # Those that hold none of the items rank alike, so two of them are enough to show a tie.
            alike = (name for item in items if item.key != SERVER_INFO for name in self._holding(item.key))
            names = list(dict.fromkeys([*itertools.islice(self._remaining, 2), *alike]))
        ranks = {name: self._likeness(self._remaining[name], items) for name in names}
        name = max(ranks, key=ranks.__getitem__)
        self._likeliest = name if list(ranks.values()).count(ranks[name]) == 1 else None
        best = self._remaining[name]
        self._rivals = self._rivals_of(name, namesakes, items)
        # With no known name to go by, the instructions could be those of any remaining server.
        for_handshake = self._rivals | ({} if self._has_own_name(best) else self._remaining)
        forms = dict(best.forms)
        covered = {item.key for item in items if best.covers(item)} if for_handshake else forms
        for key in {item.key for item in items if item.key in forms and item.key not in covered}:
            others = (for_handshake if key[0] == "server" else self._rivals).values()
            forms[key] = [form for form in forms[key] if _all_cover(others, key, form)]
            if not forms[key]:
                del forms[key]
        pins = any(each.pin_resources for each in (*self._remaining.values(), *self._rivals.values()))
        return best.but(forms=forms, pin_resources=pins)

    def keep_those_covering(self, items: Sequence[Item]) -> None:
        """`items` have passed as approved."""
        self._passed.update((item.key, item) for item in items)
        if len(self._remaining) > 1 and items:
            infos = [name_in(item.value) for item in items if item.key == SERVER_INFO]
            names = self._all.calling_themselves(infos[0]) if infos else self._all.holding(items[0].key)
            likely = {name: self._remaining[name] for name in names if name in self._remaining}
            self._remaining = {name: each for name, each in likely.items() if _covers_all(each, items)}

    def follow(self, approvals: Mapping[str, Approval]) -> bool:
        """The lock has changed. Returns whether that matters to this connection."""
        before = self._remaining
        self._hold(approvals)
        approvals = self._all
        # Any server that approves all that has passed is a candidate too.
        fitting = [
            name for name, approval in approvals.items() if _covers_all(approval, self._passed.values())
        ]
        # A name stays while it is absent, since the lock may only be in the middle of a merge.
        self._remaining = {name: approvals.get(name, Approval()) for name in (*before, *fitting)}
        rivals, self._rivals = self._rivals, {name: approvals.get(name, Approval()) for name in self._rivals}
        return self._remaining != before or self._rivals != rivals

    def _hold(self, approvals: Mapping[str, Approval]) -> None:
        self._under_policy = approvals if isinstance(approvals, UnderPolicy) else None
        if self._under_policy is not None:
            self._matches = self._under_policy.policy.matches_in([*self._info, *self._passed.values()])
            approvals = self._under_policy.in_force(self._matches)
        self._all = approvals if isinstance(approvals, Servers) else Servers(approvals)

    def _apply_policy(self, items: Sequence[Item]) -> None:
        """What a server lists tells which of the policy's servers it is."""
        if self._under_policy is not None:
            matches = self._under_policy.policy.matches_in(items)
            if not matches <= self._matches:
                self._matches |= matches
                self._all = self._under_policy.in_force(self._matches)
                self._remaining = {name: self._all.get(name, Approval()) for name in self._remaining}

    def _has_own_name(self, approval: Approval) -> bool:
        names = [name_in(item.value) for item in self._info]
        return any(name_in(form) in names for form in approval.forms.get(SERVER_INFO, ()))

    def _likeness(self, approval: Approval, items: Sequence[Item]) -> tuple[bool, int, int]:
        """The server's own name counts most, then exact items, then items of a known name."""
        known = sum(item.kind != "server" and item.key in approval.forms for item in items)
        return self._has_own_name(approval), sum(map(approval.covers, items)), known

    def _holding(self, key: Key) -> Iterator[str]:
        return (name for name in self._all.holding(key) if name in self._remaining)

    def _namesakes(self) -> list[str]:
        """The servers of the lock that give themselves the name that this one does."""
        names = (name for item in self._info for name in self._all.calling_themselves(name_in(item.value)))
        return [name for name in dict.fromkeys(names) if self._has_own_name(self._all[name])]

    def _rivals_of(self, name: str, namesakes: list[str], items: Sequence[Item]) -> dict[str, Approval]:
        """The other servers that this one could be, whatever has passed.

        Those are its namesakes and, where a name is lacking, those that have an item of the same name.
        """
        keys = {*self._remaining[name].forms, *(item.key for item in items)}
        alike = {other for key in keys if key[0] != "server" for other in self._all.holding(key)}
        if name in namesakes:
            alike = {other for other in alike if SERVER_INFO not in self._all[other].forms}
        return {other: self._all[other] for other in (*namesakes, *alike) if other != name}


def _covers_all(approval: Approval, items: Iterable[Item]) -> bool:
    return all(map(approval.covers, items))


def _all_cover(approvals: Iterable[Approval], key: Key, form: Any) -> bool:
    return all(approval.covers(Item(*key, form)) for approval in approvals)
