"""One server, as a host's config describes it."""

from dataclasses import dataclass, field
from pathlib import Path

from facevalue._protocol.endpoint import Endpoint


@dataclass(frozen=True)
class Wrapped:
    """The flags of the `facevalue proxy` that stands in front of a server."""

    strict: bool = False
    withhold: bool = False
    content: bool = False
    lock: Path | None = None
    name: str | None = None
    log: Path | None = None


@dataclass(frozen=True)
class Entry:
    """`name`, `path` and `project` are outside text. `endpoint` is `None` for a problem or a built-in."""

    name: str
    host: str
    path: Path
    line: int
    # Set where one file holds the servers of several projects.
    project: str | None = None
    # The real server, with variables resolved, even when the entry runs the proxy.
    endpoint: Endpoint | None = None
    # Values that came from variables or files. They count as secrets.
    expanded: tuple[str, ...] = field(default=(), repr=False)
    disabled: bool = False
    # Why it cannot be launched, and what to do. Already escaped.
    problem: str | None = None
    # It gives no command or URL, by design.
    built_in: bool = False
    wrapped: Wrapped | None = None


class EntryProblem(Exception):
    """A fault of one entry, which leaves the rest of its file usable. The message is escaped."""
