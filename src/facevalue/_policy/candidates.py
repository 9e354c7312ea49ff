"""Which approved server a connection is.

A connection with a name has one candidate. Under `install(lock=...)` it has no name, so every server
in the lock is a candidate, until the connection lists something that this server's approval lacks.
Each remaining candidate therefore approves all that has passed, and no connection can mix two approvals.
"""

from collections.abc import Iterable, Mapping, Sequence

from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import Item, Key


class Candidates:
    def __init__(self, approvals: Mapping[str, Approval]) -> None:
        self._remaining = dict(approvals)
        self._passed: dict[Key, Item] = {}

    @property
    def approvals(self) -> list[Approval]:
        return list(self._remaining.values())

    def best_for(self, items: Sequence[Item]) -> Approval:
        """The approval to hold these items to."""
        if len(self._remaining) < 2:
            return next(iter(self._remaining.values()), Approval())
        ranked = [(_likeness(approval, items), approval) for approval in self.approvals]
        top = max(likeness for likeness, _ in ranked)
        first, *tied = (approval for likeness, approval in ranked if likeness == top)
        # While it could be several servers, it must not be given the instructions of just one of them.
        covered = {item.key for item in items if first.covers(item)}
        forms = {
            key: forms
            for key, forms in first.forms.items()
            if key[0] != "server" or key in covered or not tied
        }
        return Approval(forms, first.pin_resources)

    def keep_those_covering(self, items: Sequence[Item]) -> None:
        """`items` have passed as approved."""
        self._passed.update((item.key, item) for item in items)
        if len(self._remaining) > 1:
            self._remaining = {
                name: approval for name, approval in self._remaining.items() if _covers_all(approval, items)
            }

    def follow(self, approvals: Mapping[str, Approval]) -> None:
        """The lock has changed. Any of its servers that approves all that has passed is a candidate too."""
        fitting = [
            name for name, approval in approvals.items() if _covers_all(approval, self._passed.values())
        ]
        # A name stays while it is absent, since the lock may only be in the middle of a merge.
        self._remaining = {name: approvals.get(name, Approval()) for name in (*self._remaining, *fitting)}


def _covers_all(approval: Approval, items: Iterable[Item]) -> bool:
    return all(map(approval.covers, items))


def _likeness(approval: Approval, items: Sequence[Item]) -> tuple[int, int, int]:
    """Exact items count most, then items of a known name, then the name that the server gives itself."""
    known = sum(item.kind != "server" and item.key in approval.forms for item in items)
    infos = [item.value for item in items if item.key == ("server", "serverInfo")]
    approved_names = [_name_in(form) for form in approval.forms.get(("server", "serverInfo"), ())]
    return sum(map(approval.covers, items)), known, sum(_name_in(info) in approved_names for info in infos)


def _name_in(form: object) -> object:
    info = form.get("serverInfo") if isinstance(form, dict) else None
    return info.get("name") if isinstance(info, dict) else None
