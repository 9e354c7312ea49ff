"""What the hook has held, so that `facevalue approve` can find it from any folder or terminal.

A record says only where to look. What waits there is worked out again, so no text or name is kept.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from facevalue._store.cache import digest
from facevalue._store.files import write_atomically
from facevalue._store.own_folder import as_text
from facevalue._store.state import all_folders, own_folder

# A person who has walked away from a folder should not be asked about it for ever.
_SECONDS_KEPT = 7 * 24 * 60 * 60


class Hold(NamedTuple):
    """Where a host's prompt was held."""

    host_id: str
    folder: str
    # The variables that were set of those which decide what a host loads, such as a profile's folder.
    variables: dict[str, str]


def keep(hold: Hold) -> bool:
    """False if the record could not be written."""
    try:
        write_atomically(
            own_folder("held") / _name_of(hold), json.dumps(hold._asdict()).encode(), private=True
        )
    except OSError:
        return False
    return True


def holds() -> list[Hold]:
    """The latest first. One that is damaged or old, or whose folder is gone, is passed over."""
    found = []
    for path in _files("*.json"):
        with contextlib.suppress(AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError):
            record, written = json.loads(path.read_bytes()), os.path.getmtime(path)
            variables = {as_text(name): as_text(value) for name, value in record["variables"].items()}
            hold = Hold(as_text(record["host_id"]), as_text(record["folder"]), variables)
            if time.time() - written < _SECONDS_KEPT and os.path.isdir(hold.folder):
                found.append((written, hold))
    return [hold for _, hold in sorted(found, key=lambda each: each[0], reverse=True)]


def forget(hold: Hold) -> None:
    for path in list(_files(_name_of(hold))):
        with contextlib.suppress(OSError):  # A record that stays only makes `approve` look there again.
            path.unlink()


def _name_of(hold: Hold) -> str:
    return f"{digest([hold.host_id, hold.folder, sorted(hold.variables.items())])}.json"


def _files(pattern: str) -> Iterator[Path]:
    for folder in all_folders("held"):
        with contextlib.suppress(OSError):
            yield from folder.glob(pattern)
