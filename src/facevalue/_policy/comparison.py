"""How one lock differs from another: the new lock's forms, reviewed against the old lock."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from facevalue._base.reveal import Escaped, counted
from facevalue._policy.approval import Approval
from facevalue._policy.review import Review, ReviewItem
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._protocol.kinds import LISTING_OF, Item, Key


class RejectionChange(NamedTuple):
    """A rejection that came, went, or has another reason. `reason` is outside text."""

    state: str  # "added", "removed" or "changed".
    key: Key
    reason: str


class ServerChange(NamedTuple):
    """One server whose approval differs."""

    state: str  # "added", "removed" or "changed".
    review: Review
    # The differences that are no item of the review, as sentences.
    notes: list[Escaped]
    rejections: list[RejectionChange]

    @property
    def lifted(self) -> int:
        """How many rejections are taken away, which lets the next approval bring the item back."""
        return sum(each.state == "removed" for each in self.rejections)

    @property
    def items(self) -> list[ReviewItem]:
        """The items that differ."""
        return [each for each in self.review.items if each.item.pinnable and each.state != "approved"]

    @property
    def errors(self) -> int:
        """How many of the added forms have an error finding."""
        return sum(each.conceals for each in self.items)


def compare(old: Mapping[str, Approval], new: Mapping[str, Approval]) -> list[ServerChange]:
    """The servers that differ. Those with errors come first, and then those that lose a rejection."""
    changes = [_change_of(name, old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())]
    differing = [change for change in changes if _differs(change)]
    return sorted(differing, key=lambda change: (change.errors == 0, change.lifted == 0))


def _differs(change: ServerChange) -> bool:
    if change.state in ("added", "removed"):
        return True
    # Every server that is in both locks has the state "changed", even if nothing of it has.
    return bool(change.items or change.notes or change.rejections)


def _change_of(name: str, old: Approval | None, new: Approval | None) -> ServerChange:
    if old is None:
        state = "added"
    elif new is None:
        state = "removed"
    else:
        state = "changed"
    rejections = list(_rejection_changes(old or Approval(), new or Approval()))
    before = _only_approved(old or Approval())
    after = _only_approved(new or Approval())

    added = {key: _not_in(before, key, forms) for key, forms in after.forms.items()}
    # An item that gains a version is listed with that one alone, so that it is shown as a change.
    listed = {key: added[key] or forms for key, forms in after.forms.items()}
    snapshot = _listing(name, listed, {kind for kind, _ in before.forms})
    # A resource in a lock is approved, whether or not the others are pinned.
    review = Review(snapshot, before.but(pin_resources=True), all_resources=True, is_served=False)

    notes = []
    if new is not None:
        notes = list(_notes(before, after, added))
    return ServerChange(state, review, notes, rejections)


def _only_approved(approval: Approval) -> Approval:
    forms = {key: forms for key, forms in approval.forms.items() if not approval.rejects(key)}
    return approval.but(forms=forms, rejected={})


def _rejection_changes(before: Approval, after: Approval) -> Iterator[RejectionChange]:
    for key, reason in before.rejected.items():
        if key not in after.rejected:
            yield RejectionChange("removed", key, reason)
    for key, reason in after.rejected.items():
        if key not in before.rejected:
            yield RejectionChange("added", key, reason)
        elif before.rejected[key] != reason:
            yield RejectionChange("changed", key, reason)


def _not_in(approval: Approval, key: Key, forms: list[Any]) -> list[Any]:
    return [form for form in forms if not approval.covers(Item(*key, form))]


def _listing(name: str, forms: Mapping[Key, list[Any]], kinds: set[str]) -> Snapshot:
    """A snapshot of a server that would list these forms.

    `kinds` are those of the old lock. Each gets a list, even an empty one, since a review calls an item
    removed only if it has seen a list of that kind.
    """
    all_kinds = kinds | {kind for kind, _ in forms}
    if all_kinds == {"file"}:
        return FileSnapshot(name, forms=[form for each in forms.values() for form in each])
    results: list[dict[str, Any]] = []
    if "server" in kinds:
        # An empty handshake does for the server's instructions and info what an empty list does for tools.
        results.append({"instructions": None})
    # The second form of a name goes in a second listing, as it did when it was approved.
    # So the key of each list is the number of its listing, and its kind.
    lists: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for kind in kinds - {"server"}:
        lists[0, kind] = []
    for (kind, _), values in forms.items():
        for number, value in enumerate(values):
            if kind == "server":
                results.append(value)
            else:
                lists[number, kind].append(value)
    for (_, kind), values in sorted(lists.items()):
        results.append({LISTING_OF[kind].key: values})
    # A lock does not hold the text of a skill's files. `_notes` says so, and the review need not miss them.
    return Snapshot(name, results, files={key: [] for key in forms if key[0] == "skill"})


def _notes(before: Approval, after: Approval, added: Mapping[Key, list[Any]]) -> Iterator[Escaped]:
    if before.pin_resources and not after.pin_resources:
        yield Escaped("Its resources need no approval. They are only checked for hidden text.")
    elif after.pin_resources and not before.pin_resources:
        yield Escaped("Its resources are now pinned.")
    for key, forms in after.forms.items():
        label = Item(*key, None).label
        if not added[key]:
            dropped = len(_not_in(after, key, before.forms[key]))
            if dropped:
                yield f"The lock drops {counted(dropped, 'form')} of {label}, and keeps the rest."
            continue
        if key[0] == "skill":
            yield f"A lock holds only the digests of {label}. Read its text with `facevalue review`."
        kept = len(forms) - len(added[key])
        if kept:
            yield f"The lock also keeps {counted(kept, 'older form')} of {label}."
