"""`review --format json` and `diff --format json`. Keys may be added and never removed."""

from collections.abc import Sequence
from typing import Any

from facevalue._base.reveal import to_json
from facevalue._policy.approval import ABSENT, Difference
from facevalue._policy.review import Review, ReviewItem
from facevalue._rules.findings import as_record, pointer


def review_report(reviews: Sequence[Review]) -> str:
    """The whole document that `review` prints."""
    return to_json({"version": 1, "servers": [server_record(review) for review in reviews]}, indent=2)


def server_record(review: Review) -> dict[str, Any]:
    """One server, with its exact values."""
    findings = review.findings.worst_first()
    return {
        "name": review.name,
        "status": review.status,
        "reason": review.reason,
        "items": [item_record(review, each) for each in listed(review)],
        "findings": [as_record(finding) for finding in findings],
        "omitted": review.findings.total - len(findings),
    }


def listed(review: Review) -> list[ReviewItem]:
    """The items that a program is given: those that the lock holds, and those that a person is shown."""
    return [each for each in review.items if each.tracked or each.shown or each.too_large]


def item_record(review: Review, each: ReviewItem) -> dict[str, Any]:
    """One item. Its changes are against an approved form of the same name."""
    return {
        "kind": each.kind,
        "name": each.name,
        "state": each.state,
        "pinned": review.is_pinned(each.item),
        "obstacle": each.obstacle,
        "value": None if each.too_large else each.value,
        "changes": [change_record(change) for change in each.changes if each.state == "changed"],
        "findings": [as_record(finding) for finding in each.own_findings],
    }


def change_record(change: Difference) -> dict[str, Any]:
    """`action` tells a side that is missing from one that is null."""
    old, new = change.old, change.new
    return {
        "pointer": pointer(change.path),
        "action": "added" if old is ABSENT else "removed" if new is ABSENT else "changed",
        "old": None if old is ABSENT else old,
        "new": None if new is ABSENT else new,
    }
