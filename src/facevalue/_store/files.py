"""Reading files as people save them, and writing files so that a crash loses nothing."""

import contextlib
import errno
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import EllipsisType
from typing import BinaryIO, TypeVar

from facevalue._base import limits
from facevalue._base.errors import TooLarge, Unreadable
from facevalue._base.reveal import reveal
from facevalue._store.cache import usual_state_folder

_Result = TypeVar("_Result")
_SHARING_SECONDS = 3 if sys.platform == "win32" else 0
_WAIT_SECONDS = 60


class FileChanged(OSError):
    """Another program wrote the file after we had read it."""


def patiently(action: Callable[[], _Result]) -> _Result:
    """Open, replace or remove a file, waiting briefly for another process to close it.

    Windows denies access to a file that is in use, and hosts, proxies and virus scanners all read ours.
    """
    deadline = time.monotonic() + _SHARING_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


def read_bounded(stream: BinaryIO, limit: int = limits.MESSAGE_BYTES) -> bytes:
    """All of a stream, unless it is larger than `limit`."""
    pieces, size = [], 0
    # One `read(limit)` would first allocate that much, which on Windows is slow however small the file is.
    while piece := stream.read(1 << 16):
        if (size := size + len(piece)) > limit:
            raise TooLarge(limits.too_large(limit))
        pieces.append(piece)
    return b"".join(pieces)


def read_file(path: Path, limit: int = limits.MESSAGE_BYTES) -> bytes:
    """All of a file. Every failure is `Unreadable`."""
    try:
        with patiently(lambda: path.open("rb")) as file:
            return read_bounded(file, limit)
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror}); check the path") from None


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"it is not valid {reveal(error.encoding).upper()} at byte {error.start:,}; save it as UTF-8"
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

    A `private` file can be read only by its owner, whatever mode it had before.

    If `expected` is given, raise `FileChanged` unless the file holds just that. `None` expects no file.
    """
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    path = Path(os.path.realpath(path))
    remove_leftovers(path)
    # The status of the file whose owner and mode the new one takes over. A private file takes over nothing.
    old = None
    if not private and path.exists():
        old = path.stat()
    # The person's own lock holds their private files, so nobody else may read it.
    is_personal = path.is_relative_to(os.path.realpath(personal_folder()))
    if old and old.st_size == len(data) and _content(path) == data:
        return
    # The rename would succeed, and root passes every check of access, so the mode is read as well.
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    scratch = path.with_name(f".{path.name[-200:]}.{os.urandom(4).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    # A file that replaces another stays closed to other users until it is given that file's mode.
    first_mode = 0o600 if private or old or is_personal else 0o666
    allowed_mode = 0o700 if is_personal else 0o7777
    in_use = None

    def replace() -> None:
        if expected is not ... and _content(path) != expected:
            raise FileChanged(errno.EBUSY, "another program changed it meanwhile")
        os.replace(scratch, path)

    try:
        with open(os.open(scratch, flags, first_mode), "wb") as file:
            in_use = _mark_in_use(file.fileno())
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            _set_owner_and_mode(file.fileno(), old, path.parent, allowed_mode)
        patiently(replace)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
        if in_use is not None:
            os.close(in_use)


@contextlib.contextmanager
def writing_alone(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keep other writers in the folder of `path` waiting. One block must not hold a folder twice.

    The mutex is the folder itself. So writers find it whatever their user, home or container,
    and nothing is left in a project, where it would be committed.
    """
    folder = Path(os.path.realpath(path)).parent
    deadline = time.monotonic() + _WAIT_SECONDS
    while (descriptor := _try_to_hold(folder)) is None:
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, "another writer is holding it")
        time.sleep(0.02)
    try:
        yield
    finally:
        os.close(descriptor)


def _try_to_hold(folder: Path) -> int | None:
    """A descriptor that holds the folder until it is closed or the process ends. None if it is held."""
    if sys.platform == "win32":
        # Windows cannot lock a folder, but it deletes a temporary file when its process ends.
        marker, flags = folder / ".facevalue-writing", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
        try:
            return os.open(marker, flags)
        except FileExistsError:
            return None
        except PermissionError:
            # That is also the answer while the marker is being deleted. A read-only folder refuses any name.
            os.close(os.open(f"{marker}-{os.urandom(4).hex()}", flags))
            return None
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor


def remove_leftovers(path: Path) -> None:
    """Remove the copies of a file that killed writers left beside it. They may hold its secrets."""
    path = Path(os.path.realpath(path))
    is_scratch = re.compile(rf"\.{re.escape(path.name[-200:])}\.[0-9a-f]{{8}}\.tmp").fullmatch
    with contextlib.suppress(OSError):
        for scratch in map(path.with_name, filter(is_scratch, os.listdir(path.parent))):
            with contextlib.suppress(OSError):
                # An empty one holds nothing, and its writer may be about to mark it.
                if scratch.is_file() and scratch.stat().st_size and not _is_in_use(scratch):
                    scratch.unlink()


def _mark_in_use(descriptor: int) -> int | None:
    """The mark lasts until the result is closed, or the process dies. Windows protects any open file."""
    if sys.platform == "win32":
        return None
    import fcntl

    with contextlib.suppress(OSError):  # Some network file systems have no locks.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return os.dup(descriptor)


def _is_in_use(scratch: Path) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    with scratch.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _set_owner_and_mode(descriptor: int, old: os.stat_result | None, folder: Path, allowed: int) -> None:
    """Give a new file the owner of the one that it replaces, and the `allowed` part of its mode."""
    if not hasattr(os, "fchown"):
        return  # On Windows a file inherits its folder's permissions.
    is_root = os.geteuid() == 0
    owner = old
    if owner is None and is_root:
        # A file that root makes in a user's folder is theirs too, or they could never update it.
        owner = folder.stat()
    if owner:
        # Only root may give a file away. Anyone else keeps at least the group, if they are in it.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner.st_uid if is_root else -1, owner.st_gid)
    if old:
        os.fchmod(descriptor, old.st_mode & allowed)


def _content(path: Path) -> bytes | None:
    try:
        return patiently(path.read_bytes)
    except FileNotFoundError:
        return None


def as_on_disk(path: Path) -> Path:
    """An absolute path that exists, with each name as its folder spells it.

    macOS finds a name in any case and with accents in either form, and `realpath` there corrects neither.
    """
    import unicodedata

    def folded(name: str) -> str:
        return unicodedata.normalize("NFD", name).casefold()

    found = Path(path.anchor)
    for name in path.parts[1:]:
        with contextlib.suppress(OSError):
            names = os.listdir(found)
            if name not in names:
                name = next((other for other in names if folded(other) == folded(name)), name)
        found /= name
    return found


def personal_folder() -> Path:
    """Where this person's own answers are kept."""
    from platformdirs import user_config_path

    folder = user_config_path("facevalue", appauthor=False)
    if os.environ.get("XDG_CONFIG_HOME") or os.path.lexists(folder):
        return folder
    # The person's shell may set that variable although this process has not been given it.
    with contextlib.suppress(OSError):
        return Path(os.fsdecode(_signpost().read_bytes()))
    return folder


def signpost_personal_folder() -> None:
    """If a variable has moved the folder, write its path in a file whose own place no variable changes.

    Codex passes no XDG_CONFIG_HOME to its servers, and a proxy there must still find the answers.
    """
    if os.environ.get("XDG_CONFIG_HOME"):
        _signpost().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_signpost(), os.fsencode(personal_folder()))


def _signpost() -> Path:
    return Path(usual_state_folder(), "personal-folder")


def private_folder(name: str) -> Path:
    """A folder of facevalue's own that only this user can open. It is made if need be."""
    from platformdirs import user_state_path

    folder = user_state_path("facevalue", appauthor=False) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
