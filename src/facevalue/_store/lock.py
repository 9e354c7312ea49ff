"""The lock on disk."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from facevalue._base import limits
from facevalue._base.errors import Unreadable, UnusableLock
from facevalue._base.reveal import reveal
from facevalue._policy.approval import Approval
from facevalue._store import lock_format as format
from facevalue._store.files import decode, private_folder, read_file, write_atomically

_MAX_BYTES = 2 * limits.LISTING_BYTES
_WAIT_SECONDS = 60


def read_lock(path: str | os.PathLike[str], *, missing_ok: bool = False) -> dict[str, Approval]:
    shown = reveal(os.fspath(path))
    if not os.path.lexists(path):
        if missing_ok:
            return {}
        raise UnusableLock(
            f"There is no lock at {shown}. Check the path, or make one with `facevalue approve`."
        )
    try:
        return format.load(decode(read_file(Path(path), _MAX_BYTES)))
    except Unreadable as error:
        raise UnusableLock(
            f"The lock {shown} cannot be used: {error}. It was left as it is. "
            "Restore it from version control, or move it aside and approve again."
        ) from None


@contextlib.contextmanager
def editing(path: Path) -> Iterator[dict[str, Approval]]:
    """The lock as it is now, with other writers kept waiting. What the block leaves in it is saved."""
    import hashlib

    from filelock import FileLock

    # The mutex is kept out of the project, where it would end up committed.
    key = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
    try:
        with FileLock(private_folder("writers") / key, timeout=_WAIT_SECONDS):
            servers = read_lock(path, missing_ok=True)
            yield servers
            data = format.dump(servers).encode()
            if len(data) > _MAX_BYTES:
                raise UnusableLock(
                    "The lock would grow too large to read back. Give this server a lock of its own."
                )
            write_atomically(path, data)
    except OSError as error:
        cause = error.strerror or "another writer is holding it"
        raise UnusableLock(
            f"The lock {reveal(str(path))} could not be written: {cause}. Nothing was changed. "
            "Check its folder, and try again."
        ) from None
