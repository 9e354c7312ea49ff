"""`scan --format json`. Keys may be added and never removed; `docs/scan.schema.json` lists them."""

from collections.abc import Sequence

from facevalue._base.reveal import to_json
from facevalue._policy.snapshot import Audit
from facevalue._rules.findings import as_record


def report(audits: Sequence[Audit]) -> str:
    return to_json({"version": 1, "servers": [_server(audit) for audit in audits]}, indent=2)


def _server(audit: Audit) -> dict[str, object]:
    findings = audit.problems.worst_first()
    return {
        "name": audit.snapshot.name[:500],
        "status": audit.status,
        "reason": full_reason(audit),
        "source": audit.snapshot.origin or None,
        "counts": audit.counts,
        "findings": [as_record(problem) for problem in findings],
        "omitted": audit.problems.total - len(findings),
        "accepted": [as_record(problem) for problem in audit.verdict.accepted.worst_first()],
    }


def full_reason(audit: Audit) -> str | None:
    stderr = audit.snapshot.stderr
    return f"{audit.reason}. Its stderr ended: {' | '.join(stderr)}" if stderr else audit.reason
