"""`--format json` for `review`, `diff` and `scan`. Keys may be added and never removed."""

from collections.abc import Sequence
from typing import Any

from facevalue._base.reveal import Escaped, to_json
from facevalue._policy.approval import ABSENT, Difference
from facevalue._policy.review import Review, ReviewItem
from facevalue._reports.diagnostics import place_in_file
from facevalue._rules.findings import ItemFinding, as_record, pointer


def review_report(reviews: Sequence[Review]) -> Escaped:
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
    record = {"pointer": pointer(change.path), "action": "changed", "old": change.old, "new": change.new}
    if change.old is ABSENT:
        record.update(action="added", old=None)
    elif change.new is ABSENT:
        record.update(action="removed", new=None)
    return record


def scan_report(reviews: Sequence[Review]) -> Escaped:
    """The whole document that `scan` prints."""
    return to_json({"version": 1, "servers": [_scanned_server(review) for review in reviews]}, indent=2)


def _scanned_server(review: Review) -> dict[str, object]:
    """One server's findings. Unlike `server_record`, it has no items."""
    findings = review.findings.worst_first()
    return {
        "name": review.snapshot.name[:500],
        "status": review.status,
        "reason": full_reason(review),
        "source": review.snapshot.origin or None,
        "counts": review.counts,
        "findings": [_record(review, finding) for finding in findings],
        "omitted": review.findings.total - len(findings),
        "accepted": [_record(review, finding) for finding in review.verdict.accepted.worst_first()],
    }


def _record(review: Review, finding: ItemFinding) -> dict[str, object]:
    record: dict[str, object] = as_record(finding)
    if finding.item.kind != "file":
        return record
    place = place_in_file(review, finding)
    if place and place.column:
        record |= {"line": place.line, "column": place.column}
    return record


def full_reason(review: Review) -> Escaped | None:
    """Why a server was not checked, with the last that it wrote to stderr."""
    if not review.reason:
        return None
    stderr = Escaped(" | ".join(review.snapshot.stderr))
    if stderr:
        return f"{review.reason}. Its stderr ended: {stderr}"
    return review.reason
