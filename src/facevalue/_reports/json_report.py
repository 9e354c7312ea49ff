"""`scan --format json`. Keys may be added and never removed; `docs/scan.schema.json` lists them."""

from collections.abc import Sequence

from facevalue._base.reveal import to_json
from facevalue._policy.review import Review
from facevalue._reports.places import place_in_file
from facevalue._rules.findings import ItemFinding, as_record


def report(reviews: Sequence[Review]) -> str:
    """The whole report."""
    return to_json({"version": 1, "servers": [_server(review) for review in reviews]}, indent=2)


def _server(review: Review) -> dict[str, object]:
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
    if finding.item.kind == "file" and (place := place_in_file(review, finding)) and place.column:
        record |= {"line": place.line, "column": place.column}
    return record


def full_reason(review: Review) -> str | None:
    """Why a server was not checked, with the last that it wrote to stderr."""
    stderr = review.snapshot.stderr
    return f"{review.reason}. Its stderr ended: {' | '.join(stderr)}" if stderr else review.reason
