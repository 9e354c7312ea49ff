"""What a proxy refused, kept so that a person can approve exactly what the host was sent."""

import contextlib
import hashlib
import os
from pathlib import Path

from facevalue._store.files import private_folder, write_atomically

_RECORDS = 20


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _prefix(lock: str | Path | None) -> str:
    """Projects reuse server names, so a record belongs to one lock."""
    return _digest(os.path.realpath(lock)) if lock else "unlocked"


def path_of(name: str, lock: str | Path | None) -> Path:
    return private_folder("refused") / f"{_prefix(lock)}-{_digest(name)}.json"


def keep(name: str, lock: str | Path | None, data: bytes, command: str) -> None:
    """`command` is kept too, since many hosts do not show the error that gave it."""
    path = path_of(name, lock)
    write_atomically(path, data, private=True)
    write_atomically(path.with_suffix(".txt"), command.encode(), private=True)
    with contextlib.suppress(OSError):  # Another proxy may be tidying too.
        for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-_RECORDS]:
            _remove(old)


def forget(name: str, lock: str | Path | None) -> None:
    _remove(path_of(name, lock))


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".txt").unlink(missing_ok=True)


def commands() -> list[str]:
    return sorted(path.read_text("utf-8", "replace") for path in private_folder("refused").glob("*.txt"))


def kept_for(lock: str | Path | None) -> list[Path]:
    return sorted(private_folder("refused").glob(f"{_prefix(lock)}-*.json"))
