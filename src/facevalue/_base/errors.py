"""Errors. A message says what to do next, and any outside text in it has been through `reveal`."""

from facevalue._base.reveal import BLANK, Escaped


class FacevalueError(Exception):
    """The base of every error that facevalue raises."""


class Problem(FacevalueError):
    """What is wrong with one file, entry or server, and what to do about it. It is raised, or kept as data.

    Each part is a clause with no full stop, so that a report can show them together or apart.
    """

    def __init__(self, cause: Escaped, advice: Escaped = BLANK) -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> Escaped:
        if not self.advice:
            return self.cause
        return f"{self.cause}; {self.advice}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


class Unreadable(Problem):
    """Input that is past a limit, not text, or not in the syntax it should be."""


class TooLarge(Unreadable):
    """Input that is past a limit on its size, which the caller may be able to raise."""


class UnusableLock(FacevalueError):
    """A lock that is missing, damaged or too new. It is never taken for an empty one."""
