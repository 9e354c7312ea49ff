"""What a person chose in a review, and what that does to a lock."""

from collections import defaultdict
from collections.abc import Collection, Iterable, MutableMapping, Sequence
from dataclasses import dataclass

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, counted
from facevalue._policy.approval import WHOLE_SERVER, Approval
from facevalue._policy.review import Review, ReviewItem
from facevalue._protocol.kinds import SERVER_INFO, Item, Key


class NotApprovable(FacevalueError):
    """A choice that its review does not allow."""


class ErrorsNotAccepted(NotApprovable):
    """A choice of items with errors that the person has not accepted. A front end may ask, and try again."""

    def __init__(self, items: Sequence[ReviewItem]) -> None:
        where = counted(len(items), "item")
        if len(items) == 1:
            where = items[0].item.label
        super().__init__(f"There are errors in {where}.")
        self.items = items


@dataclass(frozen=True, eq=False)
class Choice:
    """What a person agreed to in one review. Making one that the review does not allow raises."""

    review: Review
    items: Sequence[ReviewItem] = ()
    # Whether older versions and removed items stay approved.
    keep: bool = False
    # The items whose errors the person accepted, for this exact content.
    accepted: Collection[ReviewItem] = ()
    # False lets the server's resources through as data, and None leaves that setting as it is.
    pin_resources: bool | None = None
    # The items that the person never wants, in any version; or else the whole server; and why.
    rejected: Sequence[ReviewItem] = ()
    rejects_server: bool = False
    reason: str = ""
    # The items for which `keep` holds, when it does not hold for all.
    kept: Collection[ReviewItem] = ()

    def __post_init__(self) -> None:
        self._check_rejections()
        self._check_approvals()
        accepted = {each.item for each in self.accepted}
        unaccepted = [each for each in self.items if each.conceals and each.item not in accepted]
        if unaccepted:
            raise ErrorsNotAccepted(unaccepted)

    def _check_rejections(self) -> None:
        if self.rejects_server and (self.items or not self.review.can_be_rejected):
            raise NotApprovable("Only a server can be rejected, and then nothing of it can be approved.")
        chosen = {each.key for each in self.items}
        for each in self.rejected:
            if not each.can_be_rejected or each.key in chosen:
                raise NotApprovable(f"Cannot reject {each.item.label}.")

    def _check_approvals(self) -> None:
        only_rejects = not self.items and bool(self.rejected or self.rejects_server)
        if self.review.obstacle and not only_rejects:
            raise NotApprovable(f"Nothing can be approved, since {self.review.obstacle}.")
        pending = {each.item for each in self.review.pending}
        for each in self.items:
            if each.item not in pending and each.state != "removed":
                why = each.obstacle or Escaped("it does not wait for an approval")
                raise NotApprovable(f"Cannot approve {each.item.label}: {why}. Leave it out.")

    @property
    def approved(self) -> list[Item]:
        """The items whose present versions enter the lock."""
        return [each.item for each in self.items if each.state != "removed" and not self.is_data(each)]

    @property
    def dropped(self) -> list[Item]:
        """The items that are no longer listed, and leave the lock."""
        if self.keep:
            return []
        return [each.item for each in self.items if each.state == "removed"]

    @property
    def keys_to_keep(self) -> set[Key]:
        """The items whose older versions stay approved."""
        if self.keep:
            return {each.key for each in self.items}
        return {each.key for each in self.kept}

    def settles(self, each: ReviewItem) -> bool:
        """Whether an item that this choice does not approve has an answer all the same."""
        is_rejected = self.rejects_server or any(each.key == other.key for other in self.rejected)
        return is_rejected or self.is_data(each)

    def is_data(self, each: ReviewItem) -> bool:
        """Whether this choice lets an item through with no approval of its own."""
        return self.pin_resources is False and each.item.can_be_data and not each.conceals


def apply(choices: Iterable[Choice], servers: MutableMapping[str, Approval]) -> None:
    """Record choices in a lock's approvals. Reviews that share a name share one approval."""
    by_name: dict[str, list[Choice]] = defaultdict(list)
    for choice in choices:
        by_name[choice.review.name].append(choice)
    for name, shared in by_name.items():
        approval = servers.setdefault(name, Approval())
        _approve(shared, approval)
        for choice in shared:
            _reject(choice, approval)
        # A server that lists nothing stays approved. A file or a skill folder that is gone does not.
        has_lost_files = any(item.kind == "file" for choice in shared for item in choice.dropped)
        if has_lost_files and not approval.forms:
            del servers[name]


def _approve(choices: Sequence[Choice], approval: Approval) -> None:
    # One of these reviews may still list what another has lost.
    still_listed = [item for choice in choices for item in choice.review.verdict.covered]
    listed_keys = {item.key for item in still_listed}
    for choice in choices:
        if choice.pin_resources is not None:
            approval.pin_resources = choice.pin_resources
        for item in choice.dropped:
            if item.key not in listed_keys:
                approval.forms.pop(item.key, None)

    approved = [item for choice in choices for item in choice.approved]
    kept = {key for choice in choices for key in choice.keys_to_keep}
    approval.add([item for item in approved if item.key in kept], still_listed, keep=True)
    approval.add([item for item in approved if item.key not in kept], still_listed, keep=False)
    # Where a policy approves the server, only its info enters this lock, to tell which server it is.
    approval.add([item for item in still_listed if item.key == SERVER_INFO], (), keep=True)


def _reject(choice: Choice, approval: Approval) -> None:
    approval.reject((each.key for each in choice.rejected), choice.reason)
    if choice.rejects_server:
        # Keep the server's info, so that a connection with no name can be recognised as the rejected server.
        infos = [each.item for each in choice.review.pending if each.key == SERVER_INFO and not each.conceals]
        approval.add(infos, (), keep=True)
        approval.reject([WHOLE_SERVER], choice.reason)
