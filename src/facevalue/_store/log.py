"""The proxies' private logs, which hold the text of servers that is kept off stderr."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping

from facevalue._base import limits
from facevalue._base.reveal import reveal, to_json
from facevalue._store.files import private_folder

FINDINGS, SERVER_STDERR = "proxy.jsonl", "stderr.jsonl"
# A log of this size is renamed, which replaces the one that was renamed before.
_FULL = limits.MIB


def as_lines(server: str, records: Iterable[Mapping[str, object]]) -> bytes:
    """JSON Lines, in which each record also has the time and the server's name."""
    stamp = {"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "server": server}
    return "".join(to_json({**stamp, **record}) + "\n" for record in records).encode()


def shown(name: str) -> str:
    """Where a log is, for a message."""
    try:
        return reveal(str(private_folder("log") / name))
    except OSError:
        return "no log, because the state folder cannot be written"


def append(name: str, lines: bytes) -> None:
    """Add to a log. A log that cannot be written never stops traffic."""
    with contextlib.suppress(OSError):
        path = private_folder("log") / name
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_size >= _FULL:
                path.replace(path.with_suffix(".old.jsonl"))
        # Opened each time, since any of the proxies that share it may have renamed it.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
        with open(os.open(path, flags, 0o600), "wb") as file:
            file.write(lines)
