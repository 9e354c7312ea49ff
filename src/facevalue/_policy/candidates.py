"""Which approved server a connection is.

A connection with a name has one candidate. Under `install(lock=...)` it has no name, so every server in the
lock is a candidate, until the connection lists something that this server's approval lacks. Each remaining
candidate therefore approves all that has passed, and no connection can mix two approvals.

What a server sends can only suggest which one it is: after an update, "prod" may look more like the approval
of "dev" than its own. So an approved form stands in for a changed item only if every server that this one
could be has that same form. None does if the server gives a name that its approval lacks, since it may be
one that is not in the lock at all.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from facevalue._policy.approval import Approval, Servers, name_in
from facevalue._policy.organisation import Match, UnderPolicy
from facevalue._protocol.kinds import SERVER_INFO, Item, Key


class _Likeness(NamedTuple):
    """How well an approval fits what a server has sent. In a comparison, an earlier field counts for more."""

    has_own_name: bool
    exact_items: int
    items_of_a_known_name: int


class Candidates:
    """The approvals that one connection may be held to, narrowed down as its server lists items."""

    def __init__(self, approvals: Mapping[str, Approval]) -> None:
        # The items that have reached the host as approved.
        self._passed: dict[Key, Item] = {}
        # What the server says of itself, once it has. It helps to choose, and allows nothing.
        self._info: list[Item] = []
        # The server's items that are exactly as an organisation's policy has them.
        self._matches: set[Match] = set()
        self._take_lock(approvals)
        # The servers of the lock that approve all that has passed.
        self._remaining = dict(self._all)
        # The remaining server that the latest result was most like, or None if there was a tie.
        self._likeliest: str | None = None
        # The other servers that this one cannot be told from.
        self._rivals: dict[str, Approval] = {}
        # True if the server gives itself a name that the likeliest approval does not have.
        self._has_other_name = False

    @property
    def approvals(self) -> list[Approval]:
        return list(self._remaining.values())

    @property
    def name(self) -> str | None:
        """The server's name in the lock, as far as that can be told."""
        if len(self._remaining) == 1:
            return next(iter(self._remaining))
        return self._likeliest

    @property
    def has_passed_anything(self) -> bool:
        return bool(self._passed)

    @property
    def is_unknown(self) -> bool:
        """Whether nothing that the server has sent is a sign that it is in the lock."""
        return self._has_other_name and not self._passed

    def may_approve(self, key: Key) -> bool:
        """Whether some listing could make an item of this name approved."""
        if self._under_policy is not None and self._under_policy.policy.may_approve(key):
            return True
        if len(self._remaining) == 1 and self.approvals[0].trusted:
            return True
        return bool(self._holding(key))

    def rejects(self, key: Key) -> bool:
        """Whether this server, or one that it cannot be told from, has rejected the item."""
        if any(rival.rejects(key) for rival in self._rivals.values()):
            return True
        if self.name is not None:
            return self._remaining[self.name].rejects(key)
        return bool(self._remaining) and all(approval.rejects(key) for approval in self._remaining.values())

    def best_for(self, items: Sequence[Item], *, is_named: bool) -> Approval:
        """The approval to hold these items to. `is_named` says that the user told us which server this is."""
        infos = [item for item in items if item.key == SERVER_INFO]
        if infos:
            self._info = infos
        self._apply_policy(items)
        best = self._likeliest_for(items)
        has_names_to_compare = not is_named and bool(self._info) and SERVER_INFO in best.forms
        self._has_other_name = has_names_to_compare and not self._has_own_name(best)
        if self._has_other_name:
            # This may be a server that is not in the lock, so none of the approved forms may stand in.
            return best.but(unclear=frozenset(best.forms))
        return best

    def keep_those_covering(self, items: Sequence[Item]) -> None:
        """Note that `items` have passed as approved, and drop the candidates that lack any of them."""
        self._passed.update((item.key, item) for item in items)
        if len(self._remaining) < 2 or not items:
            return
        # Look the candidates up in the index, so that the cost does not grow with the lock.
        infos = [item for item in items if item.key == SERVER_INFO]
        if infos:
            names = self._all.calling_themselves(name_in(infos[0].value))
        else:
            names = self._all.holding(items[0].key)
        likely = {name: self._remaining[name] for name in names if name in self._remaining}
        self._remaining = {name: each for name, each in likely.items() if _covers_all(each, items)}

    def follow(self, approvals: Mapping[str, Approval]) -> bool:
        """The lock has changed. Returns whether that matters to this connection."""
        before = self._remaining, self._rivals
        self._take_lock(approvals)
        # Any server that approves all that has passed is a candidate too.
        fitting = [name for name, each in self._all.items() if _covers_all(each, self._passed.values())]
        self._remaining = self._as_now([*self._remaining, *fitting])
        self._rivals = self._as_now(self._rivals)
        return (self._remaining, self._rivals) != before

    def _as_now(self, names: Iterable[str]) -> dict[str, Approval]:
        """The present approvals of these servers.

        A name that the lock has lost stays, with nothing approved, since the lock may be in mid-merge.
        """
        return {name: self._all.get(name, Approval()) for name in names}

    def _take_lock(self, approvals: Mapping[str, Approval]) -> None:
        """Set `_all` to every server of the lock, with the organisation's policy applied if there is one."""
        self._under_policy: UnderPolicy | None = None
        if isinstance(approvals, UnderPolicy):
            self._under_policy = approvals
            self._matches = approvals.policy.matches_in([*self._info, *self._passed.values()])
            self._all = approvals.in_force(self._matches)
        elif isinstance(approvals, Servers):
            self._all = approvals
        else:
            self._all = Servers(approvals)

    def _apply_policy(self, items: Sequence[Item]) -> None:
        """The items that a server lists can show which of the policy's servers it is."""
        if self._under_policy is None:
            return
        matches = self._under_policy.policy.matches_in(items)
        if matches <= self._matches:
            return
        self._matches |= matches
        self._all = self._under_policy.in_force(self._matches)
        self._remaining = self._as_now(self._remaining)

    # The rest is for a connection with no name.

    def _likeliest_for(self, items: Sequence[Item]) -> Approval:
        """The remaining approval that these items are most like. This also sets the name and the rivals."""
        if len(self._all) < 2 and len(self._remaining) < 2:
            self._rivals = {}
            return next(iter(self._remaining.values()), Approval())
        namesakes = self._namesakes()
        ranks = {
            name: self._likeness(self._remaining[name], items) for name in self._to_rank(namesakes, items)
        }
        name = max(ranks, key=ranks.__getitem__)
        is_a_tie = list(ranks.values()).count(ranks[name]) > 1
        self._likeliest = None if is_a_tie else name
        self._rivals = self._rivals_of(name, namesakes, items)
        return self._without_doubtful_forms(self._remaining[name], items)

    def _to_rank(self, namesakes: list[str], items: Sequence[Item]) -> list[str]:
        """The few candidates that could be the likeliest, so that a large lock is not ranked whole."""
        names = [name for name in namesakes if name in self._remaining]
        if names:
            return names
        # Those that hold none of the items rank alike, so two of them are enough to show a tie.
        names = list(itertools.islice(self._remaining, 2))
        for item in items:
            if item.key != SERVER_INFO:
                names += self._holding(item.key)
        return list(dict.fromkeys(names))

    def _without_doubtful_forms(self, best: Approval, items: Sequence[Item]) -> Approval:
        """For each item that has changed, keep only the forms that every rival has too."""
        rivals_for_handshake = self._rivals
        if not self._has_own_name(best):
            # With no known name to go by, the instructions could be those of any remaining server.
            rivals_for_handshake = self._rivals | self._remaining
        changed: set[Key] = set()
        if rivals_for_handshake:
            unchanged = {item.key for item in items if best.covers(item)}
            changed = {item.key for item in items if item.key in best.forms} - unchanged
        forms = dict(best.forms)
        for key in changed:
            rivals = rivals_for_handshake if key[0] == "server" else self._rivals
            forms[key] = [form for form in forms[key] if _all_cover(rivals.values(), key, form)]
            if not forms[key]:
                del forms[key]
        could_be = (*self._remaining.values(), *self._rivals.values())
        # Resources pass as data only if every server that this could be lets them.
        return best.but(forms=forms, pin_resources=any(each.pin_resources for each in could_be))

    def _has_own_name(self, approval: Approval) -> bool:
        """Whether the approval is of a server that gave itself the name that this one does."""
        names = [name_in(item.value) for item in self._info]
        return any(name_in(form) in names for form in approval.forms.get(SERVER_INFO, ()))

    def _likeness(self, approval: Approval, items: Sequence[Item]) -> _Likeness:
        exact = sum(map(approval.covers, items))
        known = sum(item.kind != "server" and item.key in approval.forms for item in items)
        return _Likeness(self._has_own_name(approval), exact, known)

    def _holding(self, key: Key) -> list[str]:
        return [name for name in self._all.holding(key) if name in self._remaining]

    def _namesakes(self) -> list[str]:
        """The servers of the lock that give themselves the name that this one does."""
        names = (name for item in self._info for name in self._all.calling_themselves(name_in(item.value)))
        return [name for name in dict.fromkeys(names) if self._has_own_name(self._all[name])]

    def _rivals_of(self, name: str, namesakes: list[str], items: Sequence[Item]) -> dict[str, Approval]:
        """The other servers that this one could be, whatever has passed.

        Its namesakes always count. So does a server that has an item of the same name, unless the names
        that the two servers give themselves tell them apart.
        """
        keys = {*self._remaining[name].forms, *(item.key for item in items)}
        alike = {other for key in keys if key[0] != "server" for other in self._all.holding(key)}
        if name in namesakes:
            # This server's own name is known, so only an approval that records no name is still in doubt.
            alike = {other for other in alike if SERVER_INFO not in self._all[other].forms}
        return {other: self._all[other] for other in (*namesakes, *alike) if other != name}


def _covers_all(approval: Approval, items: Iterable[Item]) -> bool:
    return all(map(approval.covers, items))


def _all_cover(approvals: Iterable[Approval], key: Key, form: Any) -> bool:
    return all(approval.covers(Item(*key, form)) for approval in approvals)
