"""What a person chose in a review, and what that does to a lock."""

from collections import defaultdict
from collections.abc import Iterable, MutableMapping, Sequence
from typing import NamedTuple

from facevalue._policy.approval import Approval
from facevalue._policy.review import Review, ReviewItem
from facevalue._protocol.kinds import Item


class Choice(NamedTuple):
    """What a person agreed to in one review. With `keep`, older forms and removed items stay approved."""

    review: Review
    items: Sequence[ReviewItem]
    keep: bool = False

    @property
    def approved(self) -> list[Item]:
        """The items whose forms enter the lock."""
        return [each.item for each in self.items if each.state != "removed"]

    @property
    def dropped(self) -> list[Item]:
        """The items that are no longer listed, and leave the lock."""
        gone = (each.item if each.state == "removed" else each.successor_of for each in self.items)
        return [] if self.keep else [item for item in gone if item is not None]


def apply(choices: Iterable[Choice], servers: MutableMapping[str, Approval]) -> None:
    """Record choices in a lock's approvals. Reviews that share a name share one approval."""
    by_name: dict[str, list[Choice]] = defaultdict(list)
    for choice in choices:
        pending = {each.item for each in choice.review.pending}
        is_pending = all(each.item in pending or each.state == "removed" for each in choice.items)
        if choice.review.obstacle or not is_pending:
            raise ValueError("only the pending items of a review can be approved")
        by_name[choice.review.name].append(choice)
    for name, shared in by_name.items():
        approval = servers.setdefault(name, Approval())
        still_listed = [item for choice in shared for item in choice.review.verdict.covered]
        listed = {item.key for item in still_listed}
        for choice in shared:
            if choice.review.approval and choice.review.approval.pin_resources:
                approval.pin_resources = True
            for item in choice.dropped:
                if item.key not in listed:
                    approval.forms.pop(item.key, None)
        approved = [item for choice in shared for item in choice.approved]
        approval.add(approved, still_listed, keep=any(choice.keep for choice in shared))
        # A server that lists nothing stays approved. A file or a skill folder that is gone does not.
        if not approval.forms and any(item.kind == "file" for choice in shared for item in choice.dropped):
            del servers[name]
