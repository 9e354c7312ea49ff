"""Reading files as people save them, and writing files so that a crash loses nothing."""

import contextlib
import errno
import json
import os
import stat
from pathlib import Path
from types import EllipsisType
from typing import BinaryIO

from facevalue._base import limits
from facevalue._base.errors import Unreadable


class FileChanged(OSError):
    """Another program wrote the file after we had read it."""


def read_bounded(stream: BinaryIO, limit: int = limits.MESSAGE_BYTES) -> bytes:
    """All of a stream, unless it is larger than `limit`."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise Unreadable(limits.too_large(limit))
    return data


def read_file(path: Path, limit: int = limits.MESSAGE_BYTES) -> bytes:
    """All of a file. Every failure is `Unreadable`."""
    try:
        with path.open("rb") as file:
            return read_bounded(file, limit)
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror}); check the path") from None


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"it is not valid {error.encoding.upper()} at byte {error.start:,}; save it as UTF-8"
        ) from None


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark and the codec with which to write edited text back as `data` was written."""
    codec: str = json.detect_encoding(data)
    mark = data[: len("".encode(codec))]
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if mark[0] == 0xFF else "-be"
    return mark, codec.removesuffix("-sig")


def write_atomically(
    path: Path, data: bytes, *, private: bool = False, expected: bytes | EllipsisType | None = ...
) -> None:
    """Leave the old file or the new one, whatever happens. A link, the owner and the mode are kept.

    With `expected`, raise `FileChanged` unless the file holds just that (`None`: unless it is missing).
    """
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    path = Path(os.path.realpath(path))
    old = None if private or not path.exists() else path.stat()
    if old and old.st_size == len(data) and _content(path) == data:
        return
    # The rename would succeed, and root passes every check of access, so the mode is read as well.
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    scratch = path.with_name(f".{path.name[-200:]}.{os.urandom(4).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with open(os.open(scratch, flags, 0o600 if private or old else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            _take_over(file.fileno(), old, path.parent)
        if expected is not ... and _content(path) != expected:
            raise FileChanged(errno.EBUSY, "another program changed it meanwhile")
        os.replace(scratch, path)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _take_over(descriptor: int, old: os.stat_result | None, folder: Path) -> None:
    """Give a new file the owner and mode of the one that it replaces."""
    if not hasattr(os, "fchown"):
        return  # On Windows a file inherits its folder's permissions.
    # A file that root makes in a user's folder is theirs too, or they could never update it.
    owner = old or (folder.stat() if os.geteuid() == 0 else None)
    if owner:
        # Only root may give a file away. Anyone else keeps at least the group, if they are in it.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)
    if old:
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def private_folder(name: str) -> Path:
    """A folder of facevalue's own that only this user can open. It is made if need be."""
    from platformdirs import user_state_path

    folder = user_state_path("facevalue", appauthor=False) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
