"""Approving: review servers against a lock, let a person choose, and write the lock once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from facevalue._policy.approval import Approval
from facevalue._policy.review import Choice, Review, ReviewItem, apply, reviews_of
from facevalue._policy.snapshot import Snapshot
from facevalue._store.lock import LockPath, editing, read_lock

# Shows the reviews, and returns a choice for each one in which something was agreed to.
Chooser = Callable[[Sequence[Review]], Iterable[Choice]]


class Outcome(NamedTuple):
    """What became of one review. With no `choice`, the lock is as it was for this server."""

    review: Review
    choice: Choice | None

    @property
    def recorded(self) -> bool:
        return self.choice is not None

    @property
    def left(self) -> list[ReviewItem]:
        """The items that an enforcing proxy would still refuse."""
        agreed = set(self.choice.items if self.choice else ())
        return [
            each
            for each in self.review.items
            if each.needs_approval and each.state != "removed" and each not in agreed
            # A skill's files are approved with it.
            if each.item.pinnable or each.kind != "file"
        ]

    @property
    def code(self) -> int:
        """1 if an item with an error is left, 3 if anything else is, and otherwise 0."""
        left = self.left
        return 1 if any(each.conceals for each in left) else 3 if left or not self.recorded else 0


def approve(
    snapshots: Sequence[Snapshot], lock: LockPath, choose: Chooser, *, pin_resources: bool = False
) -> list[Outcome]:
    """Review the snapshots against the lock, which may be missing, and record what `choose` returns."""
    reviews = reviews_against(snapshots, read_lock(lock, missing_ok=True), pin_resources=pin_resources)
    return record(reviews, choose(reviews), lock)


def reviews_against(
    snapshots: Sequence[Snapshot], servers: Mapping[str, Approval], *, pin_resources: bool = False
) -> list[Review]:
    """The reviews to approve from."""
    if pin_resources:
        servers = {s.name: replace(servers.get(s.name, Approval()), pin_resources=True) for s in snapshots}
    return reviews_of(snapshots, servers)


def record(reviews: Sequence[Review], choices: Iterable[Choice], lock: LockPath) -> list[Outcome]:
    """Write the choices to the lock. There is an outcome for each review that was not skipped."""
    chosen = {choice.review: choice for choice in choices if choice.items}
    outcomes = [
        Outcome(review, chosen.get(review) or _nothing_to_ask(review))
        for review in reviews
        if review.status != "skipped"
    ]
    if made := [outcome.choice for outcome in outcomes if outcome.choice]:
        with editing(lock) as servers:
            apply(made, servers)
    return outcomes


def _nothing_to_ask(review: Review) -> Choice | None:
    """A server with nothing to approve is recorded too, so that one that lists nothing is in the lock."""
    is_settled = not review.obstacle and not any(each.needs_approval for each in review.items)
    return Choice(review, ()) if is_settled else None


def exit_code(outcomes: Iterable[Outcome]) -> int:
    """The code for a whole run. An error in any server outranks everything else."""
    codes = [outcome.code for outcome in outcomes]
    return 1 if 1 in codes else max(codes, default=3)
