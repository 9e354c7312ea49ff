"""Reading files as people save them, and writing files so that a crash loses nothing."""

import codecs
import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from facevalue._base import limits
from facevalue._base.errors import Unreadable

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_bounded(stream: BinaryIO, limit: int = limits.MESSAGE_BYTES) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise Unreadable(limits.too_large(limit))
    return data


def read_file(path: Path, limit: int = limits.MESSAGE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return read_bounded(file, limit)
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror}); check the path") from None


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark that `data` begins with, if any, and the codec for the rest."""
    for mark, codec in _MARKS:
        if data.startswith(mark):
            return mark, codec
    if data[:2].count(0) == 1:
        return b"", "utf-16-le" if data[0] else "utf-16-be"
    return b"", "utf-8"


def decode(data: bytes) -> str:
    mark, codec = encoding_of(data)
    try:
        return data[len(mark) :].decode(codec)
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"it is not valid {codec.upper()} at byte {error.start + len(mark):,}; save it as UTF-8"
        ) from None


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Leave the old file or the new one, whatever happens. A link and a file's mode are kept."""
    path = Path(os.path.realpath(path))
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    old = None if private or not path.exists() else path.stat()
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with open(os.open(scratch, flags, 0o600 if private or old else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            scratch.chmod(old.st_mode & 0o777)
        os.replace(scratch, path)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def private_folder(name: str) -> Path:
    """A folder of facevalue's own that only this user can open. It is made if need be."""
    from platformdirs import user_state_path

    folder = user_state_path("facevalue", appauthor=False) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
