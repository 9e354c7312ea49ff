"""How the library speaks: by the log, and by exception."""

import logging
from collections.abc import Sequence

from facevalue._base.reveal import counted
from facevalue._policy.rejection import MetadataRejected
from facevalue._rules.findings import Finding
from facevalue._rules.rules import ERROR, NOTE

# It has no NullHandler, so that findings show in a program that never set up logging.
_logger = logging.getLogger("facevalue")

_LINES = 50
_REMEMBERED = 100_000


def log(findings: Sequence[Finding], logged: set[int]) -> None:
    """Log the errors and warnings that are not in `logged`, and add them to it."""
    if len(logged) > _REMEMBERED:
        logged.clear()
    new = [finding for finding in findings if finding.severity != NOTE and hash(finding) not in logged]
    logged.update(map(hash, new))
    for finding in sorted(new, key=lambda finding: finding.severity != ERROR)[:_LINES]:
        _logger.warning("facevalue: %s", finding)
    if len(new) > _LINES:
        _logger.warning("facevalue: and %s; see `facevalue scan`", counted(len(new) - _LINES, "more finding"))


def rejection(findings: Sequence[Finding], what: str = "what the server sent") -> MetadataRejected:
    """An agent may hand this message to its model, so the decoded text is left to the log."""
    errors = [finding for finding in findings if finding.severity == ERROR]
    more = f" (and {counted(len(errors) - 1, 'more error')})" if len(errors) > 1 else ""
    first = f"{errors[0].rule}: {errors[0].message}{more}"
    return MetadataRejected(f"facevalue refused {what}. {first}. Read it with `facevalue review`.", findings)
