"""The exception that tells a program of a refusal."""

from collections.abc import Iterable

from facevalue._base.errors import FacevalueError
from facevalue._rules.findings import Finding


# Not an `MCPError`: the SDK takes one of those as a cue to downgrade, or only logs it.
class MetadataRejected(FacevalueError):
    """Strict mode refused what a server sent, or a call that depends on it."""

    findings: tuple[Finding, ...]

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)
