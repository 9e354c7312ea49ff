"""The proxy's own standard streams."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator

from facevalue._transport.process import Overlong, lines, write_all


class Outlet:
    """A pipe that several threads write whole lines to. Once it breaks, lines are thrown away."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._turn = threading.Lock()

    def __call__(self, pieces: Iterable[bytes]) -> None:
        with self._turn:
            for piece in pieces:
                if self._descriptor is not None:
                    try:
                        write_all(self._descriptor, piece)
                    except OSError:
                        self._descriptor = None

    def abandon(self) -> None:
        """Before the descriptor is closed, since its number could be given to another file."""
        self._descriptor = None

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()


def to_host() -> Outlet:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(1, os.O_BINARY)
    return Outlet(1)


def from_host(limit: int) -> Iterator[bytes | Overlong]:
    # Not sys.stdin, whose lock a blocked thread would still hold when the interpreter exits.
    with contextlib.suppress(OSError), open(0, "rb", buffering=1 << 16, closefd=False) as stream:
        yield from lines(stream, limit)
