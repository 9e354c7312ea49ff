"""Errors. A message says what to do next, and any outside text in it has been through `reveal`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facevalue._core.findings import Finding


class FacevalueError(Exception):
    """The base of every error that facevalue raises."""


# Not an `MCPError`: the SDK takes one of those as a cue to downgrade, or only logs it.
class MetadataRejected(FacevalueError):
    """Strict mode refused what a server sent, or a call that depends on it."""

    findings: "tuple[Finding, ...]"

    def __init__(self, message: str, findings: "Iterable[Finding]" = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


class Unreadable(FacevalueError):
    """Input that is past a limit, not text, or not in the syntax it should be."""


class UnusableLock(FacevalueError):
    """A lock that is missing, damaged or too new. It is never taken for an empty one."""
