"""Errors. A message says what to do next, and any outside text in it has been through `reveal`."""


class FacevalueError(Exception):
    """The base of every error that facevalue raises."""


class Unreadable(FacevalueError):
    """Input that is past a limit, not text, or not in the syntax it should be."""


class UnusableLock(FacevalueError):
    """A lock that is missing, damaged or too new. It is never taken for an empty one."""
