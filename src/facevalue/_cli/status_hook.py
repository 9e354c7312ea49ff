"""`facevalue status --hook`. A host waits for this, so it does not import click.

A host may give a hook's output to its model. So the line holds only counts: no name, path or error.
"""

import contextlib
import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path

# A home folder on a network drive that has gone away must not hold up the host.
_PATIENCE_SECONDS = 3
_UNKNOWN = "could not check your MCP servers"


def run_hook(configs: Sequence[Path] = ()) -> None:
    """Print one message for the host to show, or nothing. It never raises."""
    news = [_UNKNOWN]

    def look() -> None:
        with contextlib.suppress(Exception):  # Whatever went wrong, `facevalue status` will show it.
            news[:] = _news(configs)

    thread = threading.Thread(target=look, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    if said := "; ".join(news):
        message = json.dumps({"systemMessage": f"facevalue: {said}. Run: facevalue status"})
        # Unbuffered, because a closed pipe would otherwise fail again as Python exits.
        with contextlib.suppress(OSError):
            os.write(1, f"{message}\n".encode())


def _news(configs: Sequence[Path]) -> list[str]:
    from facevalue._app.status import check

    status = check(configs)
    counts = [
        (status.unprotected, "MCP server is not protected", "MCP servers are not protected"),
        (status.waiting, "change waits for your review", "changes wait for your review"),
        (len(status.changed), "pinned instruction file has changed", "pinned instruction files have changed"),
        (len(status.unread) + len(status.unusable), "file cannot be read", "files cannot be read"),
    ]
    return [f"{count:,} {one if count == 1 else several}" for count, one, several in counts if count]
